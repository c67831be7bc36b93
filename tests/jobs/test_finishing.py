"""A job that is finished keeps the budgets that were asked for, and says why its search ended."""

import re
from contextlib import suppress

import pytest
from fastapi.testclient import TestClient

from tests.support import PENGUINS
from tests.support.processes import tuner
from tuner.api.app import create_app
from tuner.errors import TakenOverError
from tuner.jobs.run import run_job
from tuner.store.database import Database
from tuner.store.leases import lease_next
from tuner.tuning.resources import Listener, Resources


@pytest.fixture
def api(sqlite):
    return TestClient(create_app(Database(sqlite)), "http://127.0.0.1/api/v1")


def submit(api, **budgets):
    api.post("/datasets", files={"file": ("penguins.csv", PENGUINS.read_bytes())})
    quick = {"model": "tree", "verdict": False, "folds": 2, "seed": 0}
    api.post("/jobs", json={"dataset": 1, "target": "species", **quick, **budgets})


def work(db, **listening):
    """Be the queue's worker for one job."""
    with suppress(TakenOverError):
        run_job(lease_next(Database(db)), Resources(1), Listener(**listening))


def at_the_third_trial(api, action):
    return lambda study: study.trials_done == 3 and api.post(f"/jobs/1/{action}")


@pytest.mark.parametrize(
    ("budgets", "words"),
    [
        ({"n_trials": 8, "time_budget": None}, r"3 of 8 trials in [\d.]+ s"),
        ({"n_trials": None, "time_budget": 600}, r"3 trials in [\d.]+ s of 600 s"),
    ],
)
def test_a_job_that_is_finished_early_says_so_everywhere(api, sqlite, budgets, words):
    submit(api, **budgets)
    work(sqlite, on_trial=at_the_third_trial(api, "finish"))
    work(sqlite)
    job = api.get("/jobs/1").json()
    ended = {"status": "succeeded", "stop_reason": "finished_early", "trials_done": 3}
    assert job == job | budgets | ended | {"model_trial": job["best"]["number"]}
    page = api.get("http://127.0.0.1/jobs/1").text
    for text in (page, api.get("/jobs/1/report").text, tuner("show", 1, "--db", sqlite).stdout):
        assert re.search(f"{words}; it was finished early", text)
    assert ">Resume<" in page


def test_a_job_that_was_finished_early_can_go_on_to_its_budget(api, sqlite):
    submit(api, n_trials=8)
    work(sqlite, on_trial=at_the_third_trial(api, "cancel"))
    here = ["--db", sqlite, "--workers", 1, "--json"]
    assert tuner("finish", 1, *here).json["stop_reason"] == "finished_early"
    job = tuner("resume", 1, *here).json
    assert (job["trials_done"], job["stop_reason"]) == (8, "n_trials")


def test_a_search_that_had_ended_by_itself_keeps_its_reason(api, sqlite):
    submit(api, n_trials=2, time_budget=600)
    work(sqlite, on_stage=lambda _: api.post("/jobs/1/cancel"))
    assert api.post("/jobs/1/finish").json()["status"] == "queued"
    work(sqlite)
    job = api.get("/jobs/1").json()
    assert (job["status"], job["stop_reason"], job["time_budget"]) == ("succeeded", "n_trials", 600)
