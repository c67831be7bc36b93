"""A test file and the verdict's rows, through the command line, the service and its database."""

import io

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from tests.support.processes import tuner
from tests.support.tables import as_classes, saved, shop
from tuner import Client, tune
from tuner.api.app import create_app
from tuner.jobs.run import run_job
from tuner.store.database import Database
from tuner.store.leases import lease_next
from tuner.tuning.resources import Listener, Resources

QUICK = {"model": "linear", "seed": 0, "folds": 2}


@pytest.fixture(scope="module")
def tables():
    """Alone, the test table's dates could be in either order."""
    table = as_classes(shop(120).round(3), labels=("no", "=yes()"))
    table["day"] = [f"{1 + n % 28 if n < 80 else 1 + n % 3:02}/02/2024" for n in range(120)]
    return table[:80], table[80:]


def test_the_command_line_gives_what_python_does_also_through_a_service(
    tables, sqlite, processes, tmp_path
):
    train, test, output = (tmp_path / f"{name}.csv" for name in ("train", "test", "held"))
    train.write_bytes(saved(tables[0]))
    tables[1].drop(columns="weak").to_csv(test, index=False)
    url = processes.serve("served.db", "--workers", 1).url
    words = ["tune", train, "--test", test, "--target", "y", "--trials", 1]
    words += [word for name, value in QUICK.items() for word in (f"--{name}", value)]
    assert "In the test file: It lacks" in tuner(*words, "--server", url).stderr
    assert Client(url).datasets() == []

    test.write_bytes(saved(tables[1]))
    expected = tune(train, "y", test=test, n_trials=1, workers=1, progress=False, **QUICK)
    for place, more in [(["--db", sqlite], ["--workers", 1]), (["--server", url], [])]:
        assert "on your 40 test rows" in tuner(*words, *place, *more).stdout
        rows = tuner("held-out", 1, "--json", "--output", output, *place).json["items"]
        assert rows == expected.held_out.to_dict("records")
        text = tuner("held-out", 1, *place).stdout
        assert text == output.read_text()
        assert set(pd.read_csv(io.StringIO(text))["truth"]) == {"no", "'=yes()"}
        slices = tuner("show", 1, "--by", "day", "--json", *place).json["items"]
        assert slices == expected.slices("day").to_dict("records")
        assert "2024-02-03" in tuner("show", 1, "--by", "day", *place).stdout
        assert "not a file of held-out" in tuner("held-out", 1, "--output", test, *place).stderr
        assert tuner("delete", 1, *place).code == 0
    assert Client(url).datasets() == []


def test_a_stored_test_table_serves_a_resumed_job_and_stays_while_that_does(tables, db):
    database = Database(db)
    api = TestClient(create_app(database), "http://127.0.0.1/api/v1")
    train, test = (
        api.post("/datasets", files={"file": saved(each)}, data={"dates": "day-first"}).json()["id"]
        for each in tables
    )
    request = {"dataset": train, "target": "y", "n_trials": 1, **QUICK}
    assert "no dataset 99" in api.post("/jobs", json=request | {"test_dataset": 99}).text
    assert api.post("/jobs", json=request | {"test_dataset": test}).json()["test_dataset"] == test
    assert "has no verdict" in api.get("/jobs/1/held-out").text
    assert "is used by job 1" in api.delete(f"/datasets/{test}").text

    run_job(lease_next(database), Resources(1), Listener())
    api.post("/jobs/1/resume", json={"n_trials": 2})
    run_job(lease_next(database), Resources(1), Listener())
    verdict = api.get("/jobs/1").json()["verdict"]
    assert (verdict["method"], verdict["rows"], verdict["uses"]) == ("test", 40, 2)
    held = pd.DataFrame(api.get("/jobs/1/held-out").json()["items"])
    predicted = api.post("/jobs/1/predict", files={"file": saved(tables[1])}).json()
    assert held["prediction"].tolist() == predicted["predictions"]
    assert (held["truth"] == held["prediction"]).mean() == verdict["tuned"]
    assert api.get("/jobs/1/slices", params={"by": "nothing"}).status_code == 422

    api.delete("/jobs/1")
    assert api.delete(f"/datasets/{test}").status_code == 204
