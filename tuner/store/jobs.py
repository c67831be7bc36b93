"""Job rows: creating, finding, cancelling and deleting them."""

import hashlib
from typing import Any, Literal

import sqlalchemy as sa

from tuner.engine.plan import Plan
from tuner.errors import ConflictError, NotFoundError
from tuner.store.database import Database
from tuner.store.files import Row, delete_if_orphaned, write_parts
from tuner.store.schema import LARGEST_ID, Now, jobs, split_parts, trials

JobKind = Literal["table", "study", "search"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

_WITH_CLOCK = sa.select(jobs, Now().label("now"))


def key_of(purpose: str, text: str) -> str:
    """A lookup key of fixed length: an index cannot hold text of any length."""
    return f"{purpose}:{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()}"


def add_job(
    connection: sa.Connection,
    kind: JobKind,
    name: str,
    plan: Plan,
    split: bytes = b"",
    **values: Any,
) -> int:
    blank = {"status": "running", "is_submitted": False, "settings": {}, "warnings": []}
    insert = jobs.insert().values(
        **blank | values,
        kind=kind,
        name=name,
        plan=plan.to_json(),
        n_trials=plan.n_trials,
        time_budget=plan.time_budget,
        crashes=0,
        records=[],
        revision=0,
        trials_done=0,
        seconds=0,
        created_at=Now(),
    )
    job_id: int = connection.scalars(insert.returning(jobs.c.id)).one()
    if split:
        write_parts(connection, split_parts, job_id, split)
    return job_id


def find_job(connection: sa.Connection, job_id: int, *, lock: bool = False) -> Row:
    query = _WITH_CLOCK.where(jobs.c.id == (job_id if 0 < job_id <= LARGEST_ID else 0))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return row


def find_jobs(
    connection: sa.Connection,
    *conditions: Any,
    order: Any = None,
    skip: int | None = None,
    limit: int | None = None,
) -> list[Row]:
    """Newest first, where `order` leaves a tie."""
    orders = [*([] if order is None else [order]), jobs.c.id.desc()]
    query = _WITH_CLOCK.where(*conditions).order_by(*orders).offset(skip).limit(limit)
    return list(connection.execute(query))


def update_job(connection: sa.Connection, job_id: int, **values: Any) -> None:
    connection.execute(jobs.update().filter_by(id=job_id).values(**values))


def plan_of(job: Row) -> Plan:
    return Plan.from_json(job.plan, job.n_trials, job.time_budget)


def hand_over(connection: sa.Connection, job: Row, status: JobStatus, **values: Any) -> None:
    """Change a locked job's status and owner. Its old owner can write nothing more."""
    if job.kind != "study":
        # A run loop proposes its open trials again, and exactly, so nothing is lost with them.
        connection.execute(trials.delete().filter_by(job_id=job.id, status="running"))
    blank = {"owner": None, "lease_until": None, "stop_reason": None, "error": None}
    update_job(connection, job.id, **blank | values, status=status)


def is_repeat(connection: sa.Connection, job: Row, retry_key: str | None) -> bool:
    """Whether a request has changed this locked job already. If not, it is noted as the latest."""
    if not retry_key:
        return False
    update_job(connection, job.id, last_request=key_of("request", retry_key))
    return bool(job.last_request == key_of("request", retry_key))


def cancel_job(db: Database, job_id: int, retry_key: str | None = None) -> None:
    with db.write() as connection:
        job = find_job(connection, job_id, lock=True)
        if is_repeat(connection, job, retry_key):
            return
        if job.status in ("succeeded", "failed"):
            raise ConflictError(f"Job {job_id} has already {job.status}.")
        hand_over(connection, job, "cancelled", stop_reason="cancelled")


def delete_job(db: Database, job_id: int) -> None:
    with db.write() as connection:
        job = find_job(connection, job_id, lock=True)
        connection.execute(jobs.delete().filter_by(id=job_id))
        if job.dataset_id is not None:
            delete_if_orphaned(connection, job.dataset_id)
