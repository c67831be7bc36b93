"""Real servers and workers, and what can befall them."""

import os
import subprocess
import sys

import httpx
import psutil
import yaml

from tests.support import PENGUINS, ROOT, wait_for
from tests.support.postgres import free_port
from tests.support.service import JOB, assert_unbroken, trials_done
from tuner import Client


def go_on(db, more=5):
    done = trials_done(db)
    wait_for(lambda: trials_done(db) >= done + more)


def test_a_job_outlives_its_server_and_its_workers(db, processes):
    server = processes.serve(db, "--workers", 1)
    client = Client(server.url)
    job = client.tune(client.upload(PENGUINS)["id"], **JOB)
    go_on(db)
    server.kill()

    worker = processes.forked("worker", "--db", db, "--workers", 1)
    go_on(db)
    worker.terminate()
    assert worker.wait() == 0
    assert "Job 1 is back in the queue" in worker.output()

    worker = processes.forked("worker", "--db", db, "--workers", 1)
    go_on(db)
    worker.kill()

    server = processes.serve(db, port=server.port)
    go_on(db)
    assert client.wait(client.finish(job["id"])["id"])["status"] == "succeeded"
    assert_unbroken(db, at_least=20)
    assert "not-for-the-logs" not in server.output() + worker.output()


def test_the_compose_files_commands_outlast_a_restart_of_postgres(postgres, processes):
    db, port = postgres.new_database(), str(free_port())
    environment = {"TUNER_DB": db, "TUNER_TOKEN": "secret"}
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]

    def local(words):
        return [word.replace("8000", port).replace("0.0.0.0", "127.0.0.1") for word in words]

    for name in ("api", "worker"):
        processes.python("-m", *local(services[name]["command"]), env=environment)
    client = Client(f"http://127.0.0.1:{port}", "secret")
    client.jobs()
    job = client.tune(client.upload(PENGUINS)["id"], **JOB)

    def is_healthy(name):
        command = [sys.executable, *local(services[name]["healthcheck"]["test"])[2:]]
        return (
            subprocess.run(command, env=os.environ | environment, capture_output=True).returncode
            == 0
        )

    go_on(db)
    postgres.stop()
    try:
        reply = httpx.get(
            f"http://127.0.0.1:{port}/api/v1/jobs", headers={"Authorization": "Bearer secret"}
        )
        assert (reply.status_code, is_healthy("api"), is_healthy("worker")) == (503, False, False)
    finally:
        postgres.start()
    go_on(db)
    assert client.wait(client.finish(job["id"])["id"])["status"] == "succeeded"
    assert_unbroken(db, at_least=10)
    assert (is_healthy("api"), is_healthy("worker")) == (True, True)


def test_cancel_stops_a_running_fit_and_resume_goes_on(sqlite, processes):
    server = processes.serve(sqlite, "--workers", 1)
    client = Client(server.url)
    dataset = client.upload(PENGUINS)["id"]
    endless = {"n_estimators": {"type": "int", "low": 10**6, "high": 10**6}}
    stuck = client.tune(dataset, "species", model="forest", space=endless)["id"]

    def busy_fits():
        """A worker is forked with its imports done, so only a fit gives it anything to do."""
        parent = psutil.Process(server.pid)
        forked = [child for child in parent.children() if child.cmdline() == parent.cmdline()]
        return [child for child in forked if child.cpu_times().user > 0.5]

    fit = wait_for(busy_fits)[0]
    job = client.tune(dataset, **JOB | {"n_trials": 20})["id"]
    assert client.cancel(job)["status"] == client.cancel(stuck)["status"] == "cancelled"
    wait_for(lambda: not fit.is_running())
    assert client.trials(stuck) == []

    client.resume(job)
    assert client.wait(job)["trials_done"] == 20
    client.resume(job, n_trials=25)
    assert client.wait(job)["status"] == "succeeded"
    assert_unbroken(sqlite, 25, job)
    server.terminate()
    server.wait()
    assert "Traceback" not in server.output()
