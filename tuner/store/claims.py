"""Owning a job: one process at a time runs it, under a lease that it keeps renewing."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sqlalchemy as sa

from tuner.errors import StoreError, TakenOverError
from tuner.store.database import Database
from tuner.store.files import Row, write_parts
from tuner.store.jobs import JobStatus, find_job, hand_over, update_job
from tuner.store.owners import Owner, is_gone
from tuner.store.schema import Now, jobs, model_parts
from tuner.store.trials import StoredLedger, taken_over
from tuner.threads import repeat

LEASE_SECONDS = 30.0
MOST_CRASHES = 3
_HEARTBEAT_SECONDS = 1.0


def is_abandoned(job: Row) -> bool:
    """Whether a job is marked as running although its owner is gone."""
    return job.owner is not None and (job.lease_until < job.now or is_gone(job.owner))


class Claim:
    """The right to write to one job. Make it in the transaction that has locked the job's row."""

    def __init__(self, db: Database, connection: sa.Connection, job: Row, **values: Any) -> None:
        self.db, self.job, self._owner = db, job, Owner()
        self._lost: TakenOverError | None = None
        self._is_released = False
        lease = {"owner": self._owner.token, "lease_until": Now() + LEASE_SECONDS}
        hand_over(connection, job, "running", **lease, **values)
        repeat(_HEARTBEAT_SECONDS, self._beat)

    def ledger(self) -> StoredLedger:
        return StoredLedger(self.db, self.job.id, self._owner)

    def check(self) -> None:
        """Raise if a heartbeat has found the job cancelled, deleted or taken over."""
        if self._lost:
            raise self._lost

    def release(self, status: JobStatus, model: bytes | None = None, **values: Any) -> None:
        with self._locked() as (connection, job):
            if model is not None:
                write_parts(connection, model_parts, job.id, model)
            hand_over(connection, job, status, **{"stop_reason": job.stop_reason} | values)
        self._is_released = True

    def restart(self) -> None:
        """Clear the open trials of a run that broke off, and keep the job."""
        with self._locked() as (connection, job):
            lease = {"owner": job.owner, "lease_until": Now() + LEASE_SECONDS}
            hand_over(connection, job, "running", **lease)

    @contextmanager
    def _locked(self) -> Iterator[tuple[sa.Connection, Row]]:
        with self.db.write() as connection:
            query = sa.select(*jobs.c["id", "kind", "status", "owner", "stop_reason"])
            job = connection.execute(query.filter_by(id=self.job.id).with_for_update()).first()
            if job is None or job.owner != self._owner.token:
                raise taken_over(self.job.id, job)
            yield connection, job

    def _beat(self) -> bool:
        if self._is_released:
            return False
        try:
            with suppress(StoreError), self._locked() as (connection, job):  # try again next beat
                update_job(connection, job.id, lease_until=Now() + LEASE_SECONDS)
        except TakenOverError as error:
            self._lost = error.with_traceback(None)
        return self._lost is None


def claim_next(db: Database) -> Claim | None:
    """Take the oldest submitted job that waits, or whose worker has died."""
    columns = jobs.c["id", "status", "owner", "lease_until"]
    unfinished = (
        sa.select(*columns, Now().label("now"))
        .where(jobs.c.is_submitted, jobs.c.status.in_(["queued", "running"]))
        .order_by(jobs.c.id)
    )
    with db.read() as connection:  # an idle worker never takes the write lock
        candidates = [job.id for job in connection.execute(unfinished) if _is_free(job)]
    for job_id in candidates:
        with db.write() as connection:
            query = unfinished.where(jobs.c.id == job_id).with_for_update(skip_locked=True)
            if not any(map(_is_free, connection.execute(query).all())):
                continue
            job = find_job(connection, job_id)
            crashes = job.crashes + (job.status == "running")
            if crashes < MOST_CRASHES:
                return Claim(db, connection, job, crashes=crashes)
            reason = (
                f"Its worker died {crashes} times in a row without finishing a trial. "
                "The job may need more memory than the worker has."
            )
            hand_over(connection, job, "failed", error=reason, crashes=0)
    return None


def _is_free(job: Row) -> bool:
    return job.status == "queued" or is_abandoned(job)
