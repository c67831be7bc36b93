"""Finding jobs, submitting them, and changing them as a user asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import sqlalchemy as sa

from tuner.errors import ConflictError, InputError, NotFoundError
from tuner.store.database import Database
from tuner.store.files import delete_if_orphaned, find_dataset
from tuner.store.leases import Lease
from tuner.store.records import LARGEST_ID, Budgets, JobStatus, NewJob, StoredJob
from tuner.store.rows import (
    add_job,
    count_queued,
    find_job,
    find_jobs,
    hand_over,
    key_of,
    update_job,
)
from tuner.store.schema import jobs

CheckRoom = Callable[[int], None]
"""Raises if so many jobs may not wait in the queue."""

_LONGEST_ID = 20
"""More digits are a name."""
_ORDERS = {
    "started": jobs.c.id,
    "name": sa.func.lower(jobs.c.name),
    "status": jobs.c.status,
    "trials": jobs.c.trials_done,
    "best": jobs.c.best_score,
}
SORT_KEYS = tuple(_ORDERS)


def get_job(db: Database, job_id: int) -> StoredJob:
    with db.read() as connection:
        return find_job(connection, job_id)


def list_jobs(db: Database, after: int | None, limit: int | None) -> list[StoredJob]:
    """Newest first."""
    with db.read() as connection:
        return find_jobs(connection, jobs.c.id < min(after or LARGEST_ID, LARGEST_ID), limit=limit)


def search_jobs(
    db: Database, in_name: str, sort_key: str, descending: bool, skip: int, limit: int
) -> list[StoredJob]:
    order = (sa.desc if descending else sa.asc)(_ORDERS[sort_key]).nulls_last()
    matches = [jobs.c.name.icontains(in_name.replace("\0", ""), autoescape=True)] if in_name else []
    with db.read() as connection:
        return find_jobs(connection, *matches, order=order, skip=skip, limit=limit)


def job_id_of(db: Database, job: int | str) -> int:
    """From its id, perhaps as text, or from a name that it alone has."""
    if isinstance(job, int) or (job.isdecimal() and len(job) < _LONGEST_ID):
        return get_job(db, int(job)).id
    with db.read() as connection:
        ids = sorted(connection.scalars(sa.select(jobs.c.id).filter_by(name=job)))
    if not ids:
        raise NotFoundError(f"There is no job {job!r}.")
    if len(ids) > 1:
        listed = ", ".join(map(str, ids))
        raise InputError(f"The jobs {listed} are all named {job!r}. Give the id of one.")
    return int(ids[0])


def succeeded_on(db: Database, dataset_id: int, limit: int) -> list[StoredJob]:
    conditions = jobs.c.dataset_id == dataset_id, jobs.c.status == "succeeded"
    with db.read() as connection:
        return find_jobs(connection, *conditions, limit=limit)


def count_jobs(db: Database) -> tuple[dict[JobStatus, int], int]:
    """The jobs of each status, and the finished trials of them all."""
    query = sa.select(jobs.c.status, sa.func.count(), sa.func.sum(jobs.c.trials_done))
    with db.read() as connection:
        rows = connection.execute(query.group_by(jobs.c.status)).all()
    return {status: count for status, count, _ in rows}, sum(trials for *_, trials in rows)


@dataclass(frozen=True)
class Submission:
    """A request for a job. If it comes again with its `retry_key`, it gets the same job."""

    retry_key: str | None
    body: str

    @property
    def _key(self) -> str | None:
        return self.retry_key and key_of("request", self.retry_key)

    def earlier_job(self, db: Database) -> int | None:
        with db.read() as connection:
            return self._earlier_job(connection)

    def add_study(self, db: Database, study: NewJob) -> int:
        with db.exclusive() as connection:
            return self._earlier_job(connection) or add_job(
                connection, self._marked(study), key=self._key
            )

    def enqueue(self, db: Database, job: NewJob, dataset_id: int, check_room: CheckRoom) -> int:
        with db.exclusive() as connection:
            if job_id := self._earlier_job(connection):
                return job_id
            check_room(count_queued(connection) + 1)
            find_dataset(connection, dataset_id, lock=True)
            return add_job(
                connection,
                self._marked(job),
                dataset_id=dataset_id,
                key=self._key,
                is_submitted=True,
            )

    def _marked(self, job: NewJob) -> NewJob:
        return replace(job, settings=job.settings | {"digest": key_of("body", self.body)})

    def _earlier_job(self, connection: sa.Connection) -> int | None:
        for job in find_jobs(connection, jobs.c.key == self._key) if self._key else []:
            if job.settings["digest"] != key_of("body", self.body):
                raise ConflictError("This Idempotency-Key was used for a different request.")
            return job.id
        return None


def queue_length(db: Database) -> int:
    with db.read() as connection:
        return count_queued(connection)


class LockedJob:
    """A job that nobody else can change until the `with` block of `locked_job` ends."""

    def __init__(self, db: Database, connection: sa.Connection, job_id: int) -> None:
        self._db, self._connection = db, connection
        self.job = find_job(connection, job_id, lock=True)

    def is_repeat(self, retry_key: str | None) -> bool:
        """Whether this request has changed the job already. If not, it is noted as the latest."""
        if not retry_key:
            return False
        update_job(self._connection, self.job.id, last_request=key_of("request", retry_key))
        return self.job.last_request == key_of("request", retry_key)

    def set_budgets(self, budgets: Budgets) -> None:
        update_job(self._connection, self.job.id, **vars(budgets))
        self.job = replace(self.job, **vars(budgets))

    def reopen_study(self) -> None:
        hand_over(self._connection, self.job, "running")

    def enqueue(self, check_room: CheckRoom) -> None:
        check_room(count_queued(self._connection) + 1)
        hand_over(self._connection, self.job, "queued", is_submitted=True, crashes=0)

    def lease(self) -> Lease:
        """Take it from whoever has it."""
        return Lease(self._db, self._connection, self.job, crashes=0)

    def cancel(self) -> None:
        if self.job.status in ("succeeded", "failed"):
            raise ConflictError(f"Job {self.job.id} has already {self.job.status}.")
        hand_over(self._connection, self.job, "cancelled", stop_reason="cancelled")


@contextmanager
def locked_job(db: Database, job_id: int) -> Iterator[LockedJob]:
    with db.exclusive() as connection:  # so that the queue's length holds too
        yield LockedJob(db, connection, job_id)


def cancel_job(db: Database, job_id: int, retry_key: str | None = None) -> None:
    with locked_job(db, job_id) as locked:
        if not locked.is_repeat(retry_key):
            locked.cancel()


def delete_job(db: Database, job_id: int) -> None:
    with db.write() as connection:
        job = find_job(connection, job_id, lock=True)
        connection.execute(jobs.delete().filter_by(id=job_id))
        if job.dataset_id is not None:
            delete_if_orphaned(connection, job.dataset_id)
