"""Reading the jobs that a study may learn from, and what a stored study has kept of them."""

from tuner.engine.earlier import EarlierStudy
from tuner.engine.trial import Trial
from tuner.store.database import Database
from tuner.store.jobs import job_id_of
from tuner.store.records import StoredJob
from tuner.store.rows import find_job, kept_by
from tuner.store.schema import trials
from tuner.store.trials import changed_trials

READ_AT_EACH_END = 1000
"""Of a long job, this many of the first and of the latest trials are read, and the best."""


def read_earlier(db: Database, job: int | str) -> tuple[StoredJob, list[Trial]]:
    """Return a job, given by its id or its name, with the finished trials to learn from."""
    job_id, number = job_id_of(db, job), trials.c.number
    with db.read() as connection:
        found = find_job(connection, job_id)
        is_at_an_end = (number < READ_AT_EACH_END) | (
            number >= found.trials_done - READ_AT_EACH_END
        )
        wanted = trials.c.status != "running", is_at_an_end | (number == found.best_number)
        return found, [each.trial for each in changed_trials(connection, job_id, 0, *wanted)]


def read_kept(db: Database, job_id: int) -> list[EarlierStudy]:
    """Return what a job has kept of the earlier studies that it learns from."""
    with db.read() as connection:
        return kept_by(connection, job_id)
