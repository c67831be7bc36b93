"""Finding jobs, submitting them, and changing them as a user asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import sqlalchemy as sa

from tuner.engine.values import Json
from tuner.errors import ConflictError
from tuner.store.database import Database
from tuner.store.files import delete_if_orphaned, find_dataset
from tuner.store.idempotency import KeyedRequest
from tuner.store.leases import Lease
from tuner.store.names import ids_by_name
from tuner.store.records import LARGEST_ID, JobFilter, JobStatus, NewJob, StoredJob
from tuner.store.releases import withdraw_releases_of
from tuner.store.rows import (
    add_job,
    count_queued,
    find_job,
    find_jobs,
    hand_over,
    storable_id,
    update_job,
    uses_dataset,
)
from tuner.store.schema import jobs
from tuner.store.trials import announce_open_trials
from tuner.store.turns import join_queue
from tuner.utils.job_names import meant_job

CheckRoom = Callable[[int], None]
"""A function that raises if this number of jobs may not wait in the queue."""

_IDS_IN_A_QUERY = 10_000
_ORDERS = {
    "started": jobs.c.id,
    "status": jobs.c.status,
    "trials": jobs.c.trials_done,
    "best": jobs.c.best_score,
}
SORT_KEYS = (*_ORDERS, "name")
_MODEL_STATE = sa.select(*jobs.c["model_version", "best_number", "status"]).where(
    jobs.c.id == sa.bindparam("job")
)


def get_job(db: Database, job_id: int) -> StoredJob:
    with db.read() as connection:
        return find_job(connection, job_id)


def model_state(db: Database, job_id: int) -> tuple[object, ...]:
    """Return a value that changes whenever the job's model or the notes on it do."""
    with db.read() as connection:
        return tuple(connection.execute(_MODEL_STATE, {"job": storable_id(job_id)}).first() or ())


def list_jobs(
    db: Database,
    wanted: JobFilter,
    limit: int | None = None,
    after: int | None = None,
    *,
    sort_key: str = "started",
    descending: bool = True,
    skip: int = 0,
    or_id: bool = False,
) -> list[StoredJob]:
    """List jobs in an order, with ties newest first. `after` leaves out that id and newer ones.

    With `or_id`, a wanted name that is a number also finds the job with that id.
    """
    given = {"status": wanted.status, "started_by": wanted.started_by}
    rows = (
        sa.select(jobs.c.id, jobs.c.name)
        .filter_by(**{column: value for column, value in given.items() if value is not None})
        .where(jobs.c.id < min(after or LARGEST_ID, LARGEST_ID))
    )
    if wanted.dataset is not None:
        rows = rows.where(uses_dataset(storable_id(wanted.dataset)))
    direction = sa.desc if descending else sa.asc
    if sort_key == "started":  # with NULLS LAST, Postgres would not read the ids from their index
        rows = rows.order_by(direction(jobs.c.id))
    elif sort_key != "name":
        rows = rows.order_by(direction(_ORDERS[sort_key]).nulls_last())
    with db.read() as connection:
        ids = ids_by_name(
            connection,
            rows if sort_key == "started" else rows.order_by(jobs.c.id.desc()),
            wanted.name,
            skip,
            limit,
            or_id=or_id,
            descending_names=descending if sort_key == "name" else None,
        )
        return _in_order(connection, ids)


def existing_jobs(db: Database, ids: list[int]) -> list[StoredJob]:
    """Return the jobs with these ids, in their order, and leave out those that do not exist."""
    with db.read() as connection:
        return _in_order(connection, list(map(storable_id, ids)))


def _in_order(connection: sa.Connection, ids: list[int]) -> list[StoredJob]:
    found = {
        job.id: job
        for start in range(0, len(ids), _IDS_IN_A_QUERY)
        for job in find_jobs(connection, jobs.c.id.in_(ids[start : start + _IDS_IN_A_QUERY]))
    }
    return [found[job_id] for job_id in ids if job_id in found]


def people_with_jobs(db: Database) -> list[str]:
    """Return the names of the keys that have started a job."""
    query = sa.select(jobs.c.started_by).distinct().where(jobs.c.started_by.is_not(None))
    with db.read() as connection:
        return sorted(connection.scalars(query))


def job_id_of(db: Database, job: int | str) -> int:
    """Return a job's id, given that id, perhaps as text, or a name that no other job has."""

    def ids_named(name: str) -> list[int]:
        with db.read() as connection:
            return list(connection.scalars(sa.select(jobs.c.id).filter_by(name=name)))

    return get_job(db, meant_job(job, ids_named)).id


def succeeded_jobs(db: Database, dataset_id: int, limit: int) -> list[StoredJob]:
    """Return the latest jobs that have succeeded on a table."""
    conditions = jobs.c.dataset_id == dataset_id, jobs.c.status == "succeeded"
    with db.read() as connection:
        return find_jobs(connection, *conditions, limit=limit)


def count_jobs(db: Database) -> tuple[dict[JobStatus, int], int]:
    """Count the jobs of each status, and the finished trials of them all."""
    query = sa.select(jobs.c.status, sa.func.count(), sa.func.sum(jobs.c.trials_done))
    with db.read() as connection:
        rows = connection.execute(query.group_by(jobs.c.status)).all()
    return {status: count for status, count, _ in rows}, sum(trials for *_, trials in rows)


def earlier_job(db: Database, request: KeyedRequest) -> int | None:
    """Return the id of the job that this request got before, if it is a repeat."""
    with db.read() as connection:
        return request.earlier_result(connection)


def add_study(db: Database, request: KeyedRequest, study: NewJob | int) -> int:
    """Store a study for a request, or remember the id of the study that it has joined."""
    with db.exclusive() as connection:
        if earlier := request.earlier_result(connection):
            return earlier
        study_id = study if isinstance(study, int) else add_job(connection, study)
        return request.remember(connection, study_id)


def enqueue_new(
    db: Database, request: KeyedRequest, job: NewJob, dataset_id: int, check_room: CheckRoom
) -> int:
    """Store a table's job for a request, at the end of the queue."""
    with db.exclusive() as connection:
        if earlier := request.earlier_result(connection):
            return earlier
        check_room(count_queued(connection) + 1)
        for each in filter(None, [dataset_id, job.test_dataset_id]):
            find_dataset(connection, each, lock=True)
        join_queue(connection, job.started_by)
        job_id = add_job(connection, job, dataset_id=dataset_id, is_submitted=True)
        return request.remember(connection, job_id)


def queue_length(db: Database) -> int:
    with db.read() as connection:
        return count_queued(connection)


class LockedJob:
    """A job that nobody else can change until the `with` block of `locked_job` ends."""

    def __init__(self, db: Database, connection: sa.Connection, job_id: int) -> None:
        self._db, self._connection = db, connection
        self.job = find_job(connection, job_id, lock=True)

    def is_repeat(self, retry_key: str | None, content: str) -> bool:
        """Return whether the request with this key has been done. If not, remember it as done."""
        return KeyedRequest(retry_key, f"job {self.job.id}", content).is_repeat(self._connection)

    def update(self, values: Json) -> None:
        """Change columns of the job, such as its budgets or its `finish_reason`."""
        update_job(self._connection, self.job.id, **values)
        self.job = replace(self.job, **values)

    def reopen_study(self) -> None:
        hand_over(self._connection, self.job, "running")

    def enqueue(self, check_room: CheckRoom) -> None:
        check_room(count_queued(self._connection) + 1)
        join_queue(self._connection, self.job.started_by)
        hand_over(self._connection, self.job, "queued", is_submitted=True, crashes=0)

    def lease(self) -> Lease:
        """Lease the job to this process, taking it from whoever has it."""
        return Lease(self._db, self._connection, self.job, crashes=0, turn_at=None)


@contextmanager
def locked_job(db: Database, job_id: int) -> Iterator[LockedJob]:
    with db.exclusive() as connection:  # so that the queue's length holds too
        yield LockedJob(db, connection, job_id)


def cancel_job(db: Database, job_id: int, retry_key: str | None = None) -> None:
    with db.exclusive() as connection:
        locked = LockedJob(db, connection, job_id)
        if locked.is_repeat(retry_key, "cancel"):
            return
        if locked.job.status in ("succeeded", "failed"):
            raise ConflictError(f"Job {job_id} has already {locked.job.status}.")
        hand_over(connection, locked.job, "cancelled", stop_reason="cancelled")
        announce_open_trials(connection, locked.job)


def delete_job(db: Database, job_id: int) -> None:
    with db.exclusive() as connection:  # so that no name goes back to it meanwhile
        job = find_job(connection, job_id, lock=True)
        withdraw_releases_of(connection, job_id)
        connection.execute(jobs.delete().filter_by(id=job_id))
        for dataset_id in filter(None, {job.dataset_id, job.test_dataset_id}):
            delete_if_orphaned(connection, dataset_id, job.started_by)
