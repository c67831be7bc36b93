"""A real worker, in this process so that its turns can be short."""

import logging
import os
import tempfile
import threading

import psutil
import pytest

from tests.support import PENGUINS, wait_for
from tests.support.clock import HOUR
from tests.support.service import JOB, assert_unbroken
from tuner.jobs.queue import QueueWorker
from tuner.jobs.service import Service
from tuner.jobs.submit import TuneRequest
from tuner.jobs.views import job_view
from tuner.store.database import Database
from tuner.store.jobs import cancel_job
from tuner.store.turns import record_usage
from tuner.tuning.resources import Resources
from tuner.utils.access import Person
from tuner.workers.calls import Call
from tuner.workers.pool import Pool


@pytest.fixture
def queue(sqlite, turn_seconds):
    database, worker = Database(sqlite), QueueWorker(sqlite, Resources(workers=1), turn_seconds)
    dataset = Service(database).upload(("penguins.csv", PENGUINS.read_bytes())).id

    def start(person, **settings):
        request = TuneRequest(dataset=dataset, **JOB | settings)
        return Service(database, caller=Person(person, "member")).submit(request).id

    (thread := threading.Thread(target=worker.work)).start()
    yield database, start
    worker.stop()
    thread.join()


@pytest.mark.parametrize("turn_seconds", [HOUR])
def test_jobs_that_take_turns_have_the_trials_of_unbroken_runs(queue, sqlite, clock, caplog):
    def end_turn(job):
        done, turns = job_view(database, job).trials_done, caplog.text.count(f"Job {job} gave way")
        wait_for(lambda: job_view(database, job).trials_done >= done + 4)
        clock.skip(HOUR)
        wait_for(lambda: caplog.text.count(f"Job {job} gave way") > turns)

    caplog.set_level(logging.INFO, "tuner")
    database, start = queue
    jobs = [start("a"), start("b")]
    for turn, (job, person) in enumerate(zip(jobs * 2, "abab", strict=True), 1):
        wait_for(lambda job=job: job_view(database, job).status == "running")
        # A turn that is under way counts by the database's clock, which does not skip.
        record_usage(database, person, 10**turn * HOUR)
        end_turn(job)
    wait_for(lambda: job_view(database, jobs[0]).status == "running")
    short = start("a", n_trials=2, folds=2, verdict=False)
    end_turn(jobs[0])
    wait_for(lambda: job_view(database, short).status == "succeeded")
    for job in jobs:
        cancel_job(database, job)
    for job in jobs:
        assert_unbroken(sqlite, at_least=8, job=job)


@pytest.mark.parametrize("turn_seconds", [0.3])
def test_jobs_in_long_fits_hold_nobody_up_and_the_first_keeps_its_fit(queue, caplog):
    caplog.set_level(logging.INFO, "tuner")
    database, start = queue
    endless = {"n_estimators": {"type": "int", "low": 10**6, "high": 10**6}}
    stuck = [start("a", model="forest", space=endless) for _ in range(2)]
    wait_for(lambda: {job_view(database, job).status for job in stuck} == {"running"})
    short = start("b", n_trials=1, folds=2, verdict=False)
    wait_for(lambda: job_view(database, short).status == "succeeded")
    wait_for(lambda: {job_view(database, job).state for job in stuck} == {"running"})
    assert caplog.text.count(f"Job {stuck[0]} (") == 1


@pytest.mark.parametrize("turn_seconds", [HOUR])
def test_waiting_for_a_process_takes_none_of_a_jobs_time(queue, clock, tmp_path, monkeypatch):
    database, start = queue
    with Pool(None, 1) as pool:  # the job will get this process, since it was the last in use
        process = psutil.Process(pool.run_all({"": Call(lambda _: os.getpid(), ())})[""])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    process.suspend()
    try:
        job = start("a", n_trials=8, folds=2, verdict=False, time_budget=HOUR)
        wait_for(lambda: list(tmp_path.glob("swarm-tuner-*")))  # what the process is to load
        clock.skip(2 * HOUR)
    finally:
        process.resume()
    wait_for(lambda: job_view(database, job).status == "succeeded")
    ended = job_view(database, job)
    assert (ended.trials_done, ended.stop_reason) == (8, "n_trials")
