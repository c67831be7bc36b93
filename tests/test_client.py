import inspect
import math
import runpy
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import joblib
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from pydantic_core import to_jsonable_python
from starlette.routing import compile_path

from tests.support import PENGUINS, drive, wait_for
from tests.support.tables import as_classes, shop
from tuner import (
    Categorical,
    Client,
    ConflictError,
    Float,
    InputError,
    ServiceError,
    Study,
    plots,
    tune,
)
from tuner.api.app import create_app
from tuner.jobs.run import run_job
from tuner.jobs.service import Service
from tuner.store.database import Database
from tuner.store.leases import lease_next
from tuner.tuning.resources import Listener, Resources

SPACE = {"x": Float(0, 1), "shape": Categorical([None, (64, 64)])}


def objective(x, shape):
    return math.nan if x > 0.9 else x


def test_a_remote_study_is_a_local_one_and_outlives_its_server(sqlite, processes):
    environment = {"TUNER_TOKEN": "open-sesame"}
    server = processes.serve(sqlite, "--workers", 0, env=environment)
    with pytest.raises(ServiceError, match="token"):
        Client(server.url).jobs()
    client = Client(server.url, "open-sesame")
    with pytest.raises(InputError, match="n_trials"):
        client.study(SPACE, n_trials=0)

    study = drive(client.study(SPACE, n_trials=12, seed=0, swarm={"size": 4}), objective)
    server.kill()
    server.wait()
    restart = {"env": environment, "port": server.port}
    threading.Thread(target=processes.serve, args=(sqlite, "--workers", 0), kwargs=restart).start()
    study.extend(13)
    local = drive(Study(SPACE, n_trials=25, seed=0, swarm={"size": 4}), objective)
    assert drive(study, objective).trials == local.trials
    assert (study.best, study.trials_done, study.stop_reason) == (local.best, 25, "n_trials")
    assert study.diagnose() == local.diagnose()
    assert client.study(id=study.id).best.number == local.best.number
    with pytest.raises(ConflictError, match="Trial 0"):
        study.tell(0, 99)
    assert "open-sesame" not in server.output()


def test_a_remote_study_renews_its_leases_for_as_long_as_it_exists(sqlite, processes):
    def lease_until():
        with Database(sqlite).read() as connection:
            return connection.exec_driver_sql("SELECT lease_until FROM tuner_trials").scalar()

    client = Client(processes.serve(sqlite, "--workers", 0).url)
    holder, other = (client.study(SPACE, n_trials=1, name="slow", lease_seconds=0.5) for _ in "ab")
    trial = holder.ask()
    first = lease_until()
    wait_for(lambda: lease_until() > first + 0.5)
    del holder
    assert wait_for(other.ask) == trial


def test_clients_of_two_servers_get_different_trials(db, processes):
    with ThreadPoolExecutor(8) as threads:
        servers = list(threads.map(lambda _: processes.serve(db, "--workers", 0), range(2)))

        def work(index):
            study, numbers = Client(servers[index % 2].url).study(SPACE, n_trials=120, name="s"), []
            while trial := study.ask():
                numbers.append(study.tell(trial, trial.params["x"]).number)
            return numbers

        told = [number for numbers in threads.map(work, range(8)) for number in numbers]
    assert sorted(told) == list(range(120))
    client = Client(servers[0].url)
    assert [(job["status"], job["trials_done"]) for job in client.jobs()] == [("succeeded", 120)]
    assert len({str(trial["params"]) for trial in client.trials(1)}) == 120


def test_no_call_acts_twice_when_a_proxy_loses_its_reply(db, monkeypatch):
    service, lost = TestClient(create_app(Database(db)), "http://127.0.0.1"), set()

    def proxy(_, request):
        sent = {"headers": dict(request.headers), "content": request.read()}
        reply = service.request(request.method, request.url.raw_path.decode(), **sent)
        if request.method != "GET" and (key := request.headers["Idempotency-Key"]) not in lost:
            lost.add(key)
            if request.url.path.endswith(("/jobs", "/resume")) and (lease := lease_next(database)):
                # The job ends before the retry comes.
                run_job(lease, Resources(1), Listener())
            return httpx.Response(504)
        return httpx.Response(reply.status_code, content=reply.content)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", proxy)
    client, database = Client("http://127.0.0.1"), Database(db)
    dataset = client.upload(pd.read_csv(PENGUINS))["id"]
    job = client.tune(dataset, "species", model="tree", n_trials=1)["id"]
    assert client.resume(job, n_trials=2)["verdict"]["uses"] == 2
    assert (len(client.datasets()), len(client.jobs())) == (1, 1)
    with pytest.warns(UserWarning, match="'island' is empty in the only row"):
        client.predict(job, [pd.read_csv(PENGUINS).iloc[0].to_dict() | {"island": None}])
    assert client.predict(job, pd.read_csv(PENGUINS)) == client.predict(job, PENGUINS)
    client.delete(job)
    client.delete_dataset(dataset)
    assert client.datasets() == []


def interrupted(x):
    raise KeyboardInterrupt


def test_the_client_has_each_method_of_the_service_with_the_same_arguments():
    def arguments(method):
        return [(p.name, p.kind, p.default) for p in inspect.signature(method).parameters.values()]

    methods = [
        name for name, _ in inspect.getmembers(Service, inspect.isfunction) if name[0] != "_"
    ]
    assert "publish" in methods
    for name in methods:
        assert arguments(getattr(Client, name)) == arguments(getattr(Service, name)), name


def test_the_client_makes_every_call_of_the_api_and_gets_what_the_service_gives(
    sqlite, monkeypatch
):
    tune(shop(120), "y", db=sqlite, model="linear", n_trials=3, workers=1, progress=False, name="a")
    app, service = create_app(Database(sqlite), "open-sesame"), Service(Database(sqlite))
    server, called = TestClient(app, "http://127.0.0.1"), set()

    def forward(_, request):
        called.add((request.method.lower(), request.url.path))
        sent = {"headers": dict(request.headers), "content": request.read()}
        reply = server.request(request.method, request.url.raw_path.decode(), **sent)
        headers = {k: v for k, v in reply.headers.items() if k != "content-encoding"}
        return httpx.Response(reply.status_code, headers=headers, content=reply.content)

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", forward)
    client = Client("http://127.0.0.1", "open-sesame")
    study = client.study({"x": Float(0, 1)}, n_trials=5, max_steps=2, lease_seconds=0.3)
    trial = study.ask()
    wait_for(lambda: ("post", "/api/v1/jobs/2/trials/0/renew") in called)
    study.report(trial, 0.5)
    study.tell(trial, 0.5)
    with suppress(KeyboardInterrupt):
        study.optimize(interrupted, progress=False)  # which gives its trial back
    study.add({"x": 0.25}, 1.0)
    client.publish(1, "live")
    client.add_key("reader", "viewer")
    for name, arguments, keywords in [
        *((name, [], {}) for name in ["datasets", "models", "keys"]),
        *((name, [1], {}) for name in ["dataset", "job", "trials", "front", "diagnosis", "errors"]),
        ("jobs", [], {"after": 2, "limit": 1}),
        ("job_id", ["a"], {}),
        ("trials", [1], {"status": "complete", "limit": 1}),
        ("trial", [1, 2], {}),
        ("held_out", [1], {}),
        ("slices", [1, "kind"], {}),
        ("particles", [1], {"after": 0, "limit": 1}),
        ("model", ["live"], {}),
    ]:
        expected = to_jsonable_python(getattr(service, name)(*arguments, **keywords))
        assert expected
        assert getattr(client, name)(*arguments, **keywords) == expected, name
    for name in ["trials_csv", "held_out_csv", "report", "model_file", "script", "training_table"]:
        assert getattr(client, name)(1) == getattr(service, name)(1), name
    assert client.me() == {"name": "TUNER_TOKEN", "role": "admin"}
    assert client.predict("live", shop(120)) == client.predict(1, shop(120))
    with pytest.raises(ConflictError, match="no earlier model"):
        client.rollback("live")
    client.unpublish("live")
    client.revoke_key("reader")
    assert client.resume(1, n_trials=4)["status"] == "queued"
    assert client.cancel(1)["status"] == "cancelled"
    assert client.finish(1)["status"] == "queued"
    client.delete(1)
    client.delete_dataset(client.upload(PENGUINS)["id"])

    missed = [
        (method, path)
        for path, methods in app.openapi()["paths"].items()
        for method in methods
        if path.startswith("/api/")
        and not any(m == method and compile_path(path)[0].match(p) for m, p in called)
    ]
    assert missed == []


def test_rows_may_hold_dates_and_durations(sqlite, processes):
    days = pd.date_range("2024-01-01", periods=40, freq="25h")
    table = pd.DataFrame(
        {"day": days, "wait": days[::-1] - days[0], "y": [n // 9 / 2 for n in range(40)]}
    )
    table.loc[3, ["day", "wait"]] = pd.NaT
    options = {"model": "linear", "n_trials": 1, "verdict": False, "workers": 1}
    expected = tune(table, "y", db=sqlite, **options).model.predict(table)
    client = Client(processes.serve(sqlite, "--workers", 0).url)
    assert client.predict(1, table.to_dict("records"))["predictions"] == pytest.approx(expected)


def test_explaining_shipping_and_renewing_over_rest(processes, tmp_path, monkeypatch):
    table = shop().assign(w=[1, 2] * 200)
    with Client(processes.serve("served.db", "--workers", 1).url) as client:

        def tuned(rows, **settings):
            return client.wait(client.tune(client.upload(rows)["id"], **settings)["id"])

        first = tuned(table, target="y", weight="w", model="linear", n_trials=1, seed=0)
        assert (first["importance"][0]["column"], first["weight"]) == ("strong", "w")
        assert plots.columns(first).data[0].x[-1] == pytest.approx(
            first["importance"][0]["loss"], 1e-3
        )
        assert len(plots.residuals(client.errors(first["id"])).data[0].x) == 80
        ends = client.predict(first["id"], table, interval=0.8)
        assert 0.7 < table["y"].between(ends["low"], ends["high"]).mean() < 0.9
        client.download_model(first["id"], tmp_path / "first.joblib")
        saved = joblib.load(tmp_path / "first.joblib").predict_interval(table, 0.8)
        assert saved.T.tolist() == [ends["low"], ends["high"]]
        second = tuned(shop(seed=1).assign(w=1), from_job=first["id"])
        assert (second["comparison"]["rows"], second["model"]) == (320, "linear")

        classes = tuned(as_classes(table), target="y", model="linear", n_trials=1, threshold=0.7)
        assert classes["threshold"] == 0.7
        reasons = client.predict(classes["id"], table[:2], explain=True, label="no")
        for row in range(2):
            total = reasons["base"][row] + sum(reasons["shares"][row])
            assert total == pytest.approx(reasons["probabilities"][row][0], abs=1e-5)
        everyone = client.predict(classes["id"], table, threshold=0)
        assert set(everyone["predictions"]) == {classes["positive_class"]}
        for draw in (plots.confusion, plots.calibration, plots.thresholds):
            assert draw(client.errors(classes["id"])).data
        for job, option in [(first, {"threshold": 0.5}), (classes, {"interval": 0.9})]:
            with pytest.raises(InputError, match="is for"):
                client.predict(job["id"], table, **option)

        client.download_code(first["id"], tmp_path / "train.py")
        monkeypatch.syspath_prepend(tmp_path)
        script = runpy.run_path(str(tmp_path / "train.py"))
        model = script["train"](script["read_table"](tmp_path / script["TABLE"]))
        assert script["predict"](model, table)["prediction"].tolist() == pytest.approx(
            ends["predictions"], abs=1e-4
        )
        for _ in range(2):
            client.download_mlflow(first["id"], tmp_path / "model.zip")
        assert "MLmodel" in zipfile.ZipFile(tmp_path / "model.zip").namelist()
