"""Owning a job: one process at a time runs it, under a lease that it keeps renewing."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import sqlalchemy as sa

from tuner.engine.earlier import EarlierStudy
from tuner.engine.plan import Plan
from tuner.errors import NotFoundError, StoreError, TakenOverError
from tuner.store.database import Database
from tuner.store.files import add_temporary_dataset
from tuner.store.owners import Owner
from tuner.store.records import JobStatus, NewDataset, NewJob, StoredJob
from tuner.store.rows import (
    add_job,
    find_job,
    find_jobs,
    hand_over,
    kept_by,
    lookup_key,
    update_job,
    write_parts,
)
from tuner.store.schema import Now, held_out_parts, jobs, model_parts, predictions
from tuner.store.storage import SqlStorage, taken_over
from tuner.store.turns import next_in_line
from tuner.utils.threads import repeat

LEASE_SECONDS = 30.0
"""A lease is long enough to outlast a pause of the process or a restart of the database."""
MOST_CRASHES = 3
_HEARTBEAT_SECONDS = 1.0
"""A heartbeat also brings the news of a cancel, so it is much shorter than the lease needs."""


class Lease:
    """The right to write to one job. It is made in the transaction that has locked that job."""

    def __init__(
        self, db: Database, connection: sa.Connection, job: StoredJob, **values: object
    ) -> None:
        self.db, self.job, self._owner = db, job, Owner()
        self._lost: TakenOverError | None = None
        self._is_released = False
        hand_over(connection, job, "running", **self._held(), **values)
        repeat(_HEARTBEAT_SECONDS, self._beat)

    def storage(self) -> SqlStorage:
        return SqlStorage(self.db, self.job.id, self._owner)

    def read_predictions(self) -> dict[int, bytes]:
        query = sa.select(*predictions.c["number", "content"]).filter_by(job_id=self.job.id)
        with self.db.read() as connection:
            return {row.number: row.content for row in connection.execute(query)}

    def keep_predictions(self, number: int, content: bytes, dropped: int | None) -> None:
        """Store a trial's out-of-fold predictions, and delete those of the `dropped` trial.

        They replace any that an interrupted trial has left under the same number.
        """
        gone = predictions.c.number.in_([number, *([] if dropped is None else [dropped])])
        with self._locked() as (connection, job):
            connection.execute(predictions.delete().filter_by(job_id=job.id).where(gone))
            row = {"job_id": job.id, "number": number, "content": content}
            connection.execute(predictions.insert(), row)

    def check(self) -> None:
        """Raise if a heartbeat has found the job cancelled, deleted or taken over."""
        if self._lost:
            raise self._lost

    def release(
        self,
        status: JobStatus,
        model: bytes | None = None,
        held_out: bytes = b"",
        **columns: object,
    ) -> None:
        """Store the job's new status, any model with its held-out rows, and other columns."""
        with self._locked() as (connection, job):
            if model is not None:
                write_parts(connection, model_parts, job.id, model)
                write_parts(connection, held_out_parts, job.id, held_out)
                columns["model_version"] = job.model_version + 1
            stop_reason = "cancelled" if status == "cancelled" else job.stop_reason
            hand_over(connection, job, status, stop_reason=stop_reason, turn_at=Now(), **columns)
        self._is_released = True

    def abandon(self) -> None:
        """Stop renewing the lease, so that it lapses unless it was released."""
        self._is_released = True

    def restart(self) -> None:
        """Clear the open trials of a run that broke off, and keep the job."""
        with self._locked() as (connection, job):
            hand_over(connection, job, "running", error=job.error, **self._held())

    def step_aside(self) -> None:
        """End the job's turn in the queue, although it keeps running for now."""
        with self._locked() as (connection, job):
            update_job(connection, job.id, turn_at=None)

    def explain_wait(self, reason: str) -> None:
        """Show a reason as the job's error, until a trial is stored or the job ends."""
        with self._locked() as (connection, job):
            update_job(connection, job.id, error=reason)

    def _held(self) -> dict[str, object]:
        return {"owner": self._owner.token, "lease_until": Now() + LEASE_SECONDS}

    @contextmanager
    def _locked(self) -> Iterator[tuple[sa.Connection, StoredJob]]:
        with self.db.write() as connection:
            try:
                job = find_job(connection, self.job.id, lock=True)
            except NotFoundError:
                raise taken_over(self.job.id, None) from None
            if job.owner != self._owner.token:
                raise taken_over(job.id, job.status)
            yield connection, job

    def _beat(self) -> bool:
        if self._is_released:
            return False
        try:
            with suppress(StoreError), self._locked() as (connection, job):  # try again next beat
                update_job(connection, job.id, **self._held())
        except TakenOverError as error:
            self._lost = error.with_traceback(None)
        return self._lost is None


def lease_new(
    db: Database, job: NewJob, dataset: NewDataset, test: NewDataset | None = None
) -> Lease:
    """Store a table's job that this process will run."""
    with db.write() as connection:
        if test:
            job = replace(job, test_dataset_id=add_temporary_dataset(connection, test))
        job_id = add_job(connection, job, dataset_id=add_temporary_dataset(connection, dataset))
        return Lease(db, connection, find_job(connection, job_id))


def lease_search(db: Database, search: NewJob, digest: str) -> tuple[Plan, Lease]:
    """Lease the unfinished search with this digest, or else a new one, and return its plan."""
    key, plan = lookup_key("search", digest), search.plan
    with db.exclusive() as connection:
        job_id = _unfinished_search(connection, key) or add_job(connection, search, key=key)
        earlier = kept_by(connection, job_id)
        job = find_job(connection, job_id, lock=True)
        lease = Lease(db, connection, job, n_trials=plan.n_trials, time_budget=plan.time_budget)
    return replace(plan, seed=job.plan["seed"], earlier=earlier), lease


def kept_by_search(db: Database, digest: str) -> list[EarlierStudy] | None:
    """Return what the unfinished search with this digest keeps of earlier ones, if there is one."""
    with db.read() as connection:
        job_id = _unfinished_search(connection, lookup_key("search", digest))
        return None if job_id is None else kept_by(connection, job_id)


def _unfinished_search(connection: sa.Connection, key: str) -> int | None:
    # One that is running right now belongs to another fit, and is left to it.
    unfinished = (
        job.id
        for job in find_jobs(connection, jobs.c.key == key, jobs.c.status != "succeeded")
        if (job.owner is None or job.is_abandoned) and job.stop_reason != "all_failed"
    )
    return next(unfinished, None)


def lease_next(db: Database, but: Container[int] = ()) -> Lease | None:
    """Take the submitted job whose turn it is, of those that wait or whose worker has died."""
    # An idle worker never takes the write lock.
    for entry in next_in_line(db):
        if entry.id in but:
            continue
        with db.write() as connection:
            this_one = sa.select(jobs.c.id).filter_by(id=entry.id, is_submitted=True)
            if not connection.scalar(this_one.with_for_update(skip_locked=True)):
                continue
            job = find_job(connection, entry.id)
            if job.status != "queued" and not job.is_abandoned:
                continue
            crashes = job.crashes + (job.status == "running")
            if crashes < MOST_CRASHES:
                return Lease(db, connection, job, crashes=crashes, turn_at=Now())
            reason = (
                f"Its worker died {crashes} times in a row without finishing a trial. "
                "The job may need more memory than the worker has."
            )
            hand_over(connection, job, "failed", error=reason, crashes=0)
    return None
