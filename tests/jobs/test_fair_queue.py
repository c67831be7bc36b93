"""A real worker, in this process so that its turns can be short."""

import logging
import threading

import pytest

from tests.support import PENGUINS, wait_for
from tests.support.service import JOB, assert_unbroken
from tuner.jobs.queue import QueueWorker
from tuner.jobs.service import Service
from tuner.jobs.submit import TuneRequest
from tuner.jobs.views import job_view
from tuner.store.database import Database
from tuner.store.jobs import cancel_job
from tuner.tuning.resources import Resources
from tuner.utils.access import Person


@pytest.fixture
def queue(sqlite, most_at_once):
    database, worker = (
        Database(sqlite),
        QueueWorker(sqlite, Resources(workers=1), 0.3, most_at_once),
    )
    dataset = Service(database).upload(("penguins.csv", PENGUINS.read_bytes())).id

    def start(person, **settings):
        request = TuneRequest(dataset=dataset, **JOB | settings)
        return Service(database, caller=Person(person, "member")).submit(request).id

    (thread := threading.Thread(target=worker.work)).start()
    yield database, start
    worker.stop()
    thread.join()


@pytest.mark.parametrize("most_at_once", [1])
def test_jobs_that_take_turns_have_the_trials_of_unbroken_runs(queue, sqlite, caplog):
    caplog.set_level(logging.INFO, "tuner")
    database, start = queue
    jobs = [start("a"), start("b")]
    wait_for(lambda: all(caplog.text.count(f"Job {job} gave way") >= 2 for job in jobs))
    short = start("a", n_trials=2)
    wait_for(lambda: job_view(database, short).status == "succeeded")
    for job in jobs:
        cancel_job(database, job)
        assert_unbroken(sqlite, at_least=8, job=job)


@pytest.mark.parametrize("most_at_once", [2])
def test_jobs_in_long_fits_hold_nobody_up_and_the_first_keeps_its_fit(queue, caplog):
    caplog.set_level(logging.INFO, "tuner")
    database, start = queue
    endless = {"n_estimators": {"type": "int", "low": 10**6, "high": 10**6}}
    stuck = [start("a", model="forest", space=endless) for _ in range(2)]
    wait_for(lambda: {job_view(database, job).status for job in stuck} == {"running"})
    short = start("b", n_trials=None, time_budget=2)
    wait_for(lambda: job_view(database, short).status == "succeeded")
    assert job_view(database, short).trials_done > 1  # starting its process took none of its time
    wait_for(lambda: {job_view(database, job).state for job in stuck} == {"running"})
    assert caplog.text.count(f"Job {stuck[0]} (") == 1
