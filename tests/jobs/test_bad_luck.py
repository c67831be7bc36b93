"""A database that is full, frozen, pooled or oddly encoded."""

import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
import yaml
from fastapi.testclient import TestClient

from tests.support import PENGUINS, ROOT, drive, wait_for
from tuner import Client, Float, InputError, StoreError, Study
from tuner.api.app import create_app
from tuner.jobs.limits import Limits
from tuner.store.database import Database

LINE = {"x": {"type": "float", "low": 0, "high": 1}}


def test_a_model_that_finds_no_room_waits_in_memory_and_is_stored_when_there_is(sqlite, processes):
    server = processes.serve(sqlite, "--workers", 1)
    client, process = Client(server.url), psutil.Process(server.pid)
    dataset = client.upload(PENGUINS)["id"]
    client.wait(client.tune(dataset, "species", model="tree", n_trials=1)["id"])
    # No file of the server's may grow by as much as the model takes. Its fits are not limited.
    room = Path(f"{sqlite}-wal").stat().st_size + 400_000
    process.rlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    large = {"n_estimators": {"type": "int", "low": 150, "high": 150}}
    job = client.tune(
        dataset, "body_mass_g", model="extra_trees", space=large, folds=2, verdict=False
    )["id"]
    wait_for(lambda: server.output().count(f"Job {job}: Cannot use the database") >= 2)
    waiting = client.job(job)
    assert (waiting["status"], waiting["trials_done"]) == ("running", 1)
    assert "will go on by itself" in waiting["error"]

    for worker in (workers := process.children(recursive=True)):
        worker.suspend()  # so that nothing can be fitted again
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    try:
        ended = client.wait(job, timeout=90)
    finally:
        for worker in workers:
            worker.resume()
    assert (ended["status"], ended["error"], ended["model_trial"]) == ("succeeded", None, 0)
    assert process.children(recursive=True) == workers


def test_a_frozen_postgres_gets_a_503_and_a_slow_one_does_not(postgres, processes):
    url = postgres.new_database()
    server, database = processes.serve(url, "--workers", 0), Database(url)
    client = Client(server.url, retry_seconds=30)
    study = client.study(LINE)
    trial = study.ask()

    def status(path):
        return httpx.get(server.url + path, timeout=30).status_code

    with ThreadPoolExecutor(50) as threads:
        with database.write() as connection:
            connection.exec_driver_sql("SELECT * FROM tuner_jobs FOR UPDATE")
            slow = threads.submit(httpx.post, f"{server.url}/api/v1/jobs/1/ask", timeout=30)
            connection.exec_driver_sql("SELECT pg_sleep(2.5)")
        assert slow.result().status_code == 200
        with postgres.frozen():
            told = threads.submit(study.tell, trial, 0.5)
            assert set(threads.map(status, ["/healthz", "/api/v1/jobs", "/"] * 15)) == {503}
        assert told.result().score == 0.5
    assert (status("/healthz"), client.job(1)["trials_done"]) == (200, 1)


def test_pgbouncer_in_transaction_mode_serves_many_clients_and_is_left_as_it_was(postgres):
    with postgres.bounced(postgres.new_database()) as url, ThreadPoolExecutor(3) as threads:
        studies = [Study({"x": Float(0, 1)}, n_trials=30, db=url, name="one") for _ in range(3)]
        list(threads.map(drive, studies, [lambda x: x] * 3))
        assert [trial.number for trial in studies[0].trials] == list(range(30))
        with Database(url).read() as connection:
            left = connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar()
        assert left == "0"


def test_behind_pgbouncer_a_full_pool_is_waited_for_and_a_frozen_server_gives_503(
    postgres, monkeypatch
):
    def health(url):
        http = TestClient(create_app(Database(url)), "http://127.0.0.1")
        return lambda: http.get("/healthz").status_code

    with (
        postgres.bounced(direct := postgres.new_database(), pool_size=2) as url,
        ThreadPoolExecutor(4) as threads,
        psycopg.connect(direct) as blocker,
    ):
        blocker.execute("SELECT pg_advisory_xact_lock(7)")
        usual = health(url)
        monkeypatch.setenv("TUNER_DB_WAIT_SECONDS", "3")
        impatient, database, pool_is_full = health(url), Database(url), threading.Barrier(3)

        def slow_transaction():
            with database.write() as connection:
                pool_is_full.wait()
                return connection.exec_driver_sql("SELECT 7 FROM pg_advisory_xact_lock(7)").scalar()

        slow = [threads.submit(slow_transaction) for _ in range(2)]
        pool_is_full.wait()
        waiting, refused = threads.submit(usual), threads.submit(impatient)
        with pytest.raises(StoreError, match="does not answer"):
            database.check()  # but it does not give up on the transactions that have begun
        assert refused.result() == 503
        blocker.commit()
        assert [each.result() for each in (*slow, waiting)] == [7, 7, 200]
        wait_for(lambda: impatient() == 200)
        with postgres.frozen():
            assert impatient() == 503
        wait_for(lambda: impatient() == 200)
    monkeypatch.setenv("TUNER_DB_WAIT_SECONDS", "soon")
    with pytest.raises(InputError, match="TUNER_DB_WAIT_SECONDS must be a whole number"):
        Database(url)


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_another_encoding_holds_a_name_or_says_why_not(postgres, encoding):
    app = create_app(Database(postgres.new_database(encoding)))
    http = TestClient(app, "http://127.0.0.1/api/v1")
    assert http.post("/jobs", json={"space": LINE, "name": "Café"}).json()["name"] == "Café"
    assert len(http.get("/jobs?name=CAFE").json()["items"]) == 1
    reply = http.post("/jobs", json={"space": LINE, "name": "東京"}).json()
    assert reply["name"] == "東京" if encoding == "SQL_ASCII" else "UTF8" in reply["detail"]


def test_compose_passes_on_every_limit():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    limits = {f"TUNER_MAX_{name.upper()}": None for name in Limits.model_fields}
    for name in ("api", "worker"):
        assert limits.items() <= services[name]["environment"].items()
