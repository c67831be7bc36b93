import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.support import wait_for
from tuner import Float
from tuner.errors import TakenOverError
from tuner.jobs.views import job_view
from tuner.store import owners
from tuner.store.database import Database
from tuner.store.jobs import cancel_job
from tuner.store.leases import MOST_CRASHES, lease_next
from tuner.store.records import NewJob
from tuner.store.rows import add_job, update_job
from tuner.study.planning import make_plan
from tuner.study.state import StudyState
from tuner.study.study import study_of

PLAN = make_plan({"x": Float(0, 1)}, seed=0)


def queue(db, count=1, is_submitted=True):
    database = Database(db)
    with database.write() as connection:
        for _ in range(count):
            add_job(connection, NewJob("table", "job", PLAN), is_submitted=is_submitted)
    return database


def test_each_submitted_job_is_leased_once_and_no_other_is(db):
    queue(db, is_submitted=False)
    databases = [queue(db, 5), *(Database(db) for _ in range(7))]
    with ThreadPoolExecutor(8) as threads:
        leases = list(threads.map(lease_next, databases))
    assert sorted(lease.job.id for lease in leases if lease) == [2, 3, 4, 5, 6]


def test_a_worker_whose_lease_ran_out_can_write_nothing_more(db):
    database = queue(db)
    frozen = lease_next(database)
    frozen.abandon()  # its heartbeats stop
    study = study_of(StudyState(PLAN, frozen.storage()))
    trial = study.ask()
    assert lease_next(database) is None
    with database.write() as connection:
        update_job(connection, 1, lease_until=0)
    successor = lease_next(database)
    for write in (
        study.ask,
        lambda: study.tell(trial, 1),
        lambda: frozen.release("succeeded", b"", summary={}),
    ):
        with pytest.raises(TakenOverError, match="taken over by another process"):
            write()
    assert (job_view(database, successor.job.id).status, job_view(database, 1).best) == (
        "running",
        None,
    )


def test_heartbeats_renew_the_lease_and_bring_news_of_a_cancel(db):
    database = queue(db)
    lease = lease_next(database)
    with database.write() as connection:
        update_job(connection, 1, lease_until=0)
    wait_for(lambda: not job_view(database, 1).interrupted)
    cancel_job(database, 1)
    with pytest.raises(TakenOverError, match="cancelled"):
        wait_for(lease.check)


def test_a_job_that_keeps_killing_its_workers_fails(db):
    database = queue(db)
    for _ in range(MOST_CRASHES):
        assert lease_next(database)  # and dropped, as if its process had died
        gc.collect()
    assert lease_next(database) is None
    job = job_view(database, 1)
    assert (job.status, f"died {MOST_CRASHES} times" in job.error) == ("failed", True)


def test_a_job_of_another_machine_with_this_host_name_is_left_to_it(sqlite, monkeypatch):
    def boot(number):
        def read_text(path):
            return f"boot {number}" if path.name == "boot_id" else real(path)

        monkeypatch.setattr(Path, "read_text", read_text)
        owners._machine.cache_clear()

    database, real = queue(sqlite), Path.read_text
    try:
        boot(1)
        assert lease_next(database)  # and dropped, so that no such process is to be found here
        gc.collect()
        boot(2)
        assert lease_next(database) is None
        boot(1)
        assert lease_next(database)
    finally:
        owners._machine.cache_clear()
