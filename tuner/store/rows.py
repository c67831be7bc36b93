"""Reading and writing a job's row inside a transaction, for the store's other modules."""

import hashlib

import sqlalchemy as sa

from tuner.engine.earlier import EarlierStudy
from tuner.engine.values import Json
from tuner.errors import NotFoundError
from tuner.store.records import LARGEST_ID, JobStatus, NewJob, StoredJob
from tuner.store.schema import Now, earlier_studies, jobs, split_parts, trials

Condition = sa.ColumnElement[bool]

_PART_BYTES = 4 * 2**20
_JOBS_COMPARED, _MOST_SUGGESTED = 200, 5
"""Among this many of the latest jobs, up to this many are suggested to learn from."""
_WITH_CLOCK = sa.select(jobs, Now().label("now"))


def lookup_key(purpose: str, text: str) -> str:
    """Return a digest of text to look it up by, since an index cannot hold text of any length."""
    return f"{purpose}:{hashlib.sha256(text.encode(errors='surrogatepass')).hexdigest()}"


def storable_id(number: int) -> int:
    """Return an id or a trial's number, or -1, which no row has, if the database cannot hold it."""
    return number if 0 <= number <= LARGEST_ID else -1


def trials_of_job(job_id: int | sa.BindParameter[int]) -> Condition:
    """Return the condition that selects a job's trials, for finding a few of them by an index.

    The subquery hides the id from Postgres. For a job that is newer than its statistics it would
    expect no rows, find every index as good as the right one, and walk all the job's trials.
    """
    return trials.c.job_id == sa.select(sa.type_coerce(job_id, sa.Integer)).scalar_subquery()


def uses_dataset(dataset_id: int) -> Condition:
    """Return the condition that selects the jobs that are trained or tested on a table."""
    return (jobs.c.dataset_id == dataset_id) | (jobs.c.test_dataset_id == dataset_id)


def write_parts(connection: sa.Connection, parts: sa.Table, whole_id: int, content: bytes) -> None:
    """Store a file in rows of a few megabytes, in place of any earlier one with its id."""
    connection.execute(parts.delete().where(parts.c.whole_id == whole_id))
    for part, start in enumerate(range(0, len(content), _PART_BYTES)):
        piece = content[start : start + _PART_BYTES]
        connection.execute(parts.insert().values(whole_id=whole_id, part=part, content=piece))


def add_job(
    connection: sa.Connection,
    job: NewJob,
    *,
    dataset_id: int | None = None,
    key: str | None = None,
    is_submitted: bool = False,
) -> int:
    alike = _jobs_to_learn_from(connection, job)
    insert = jobs.insert().values(
        kind=job.kind,
        name=job.name,
        key=key,
        status="queued" if is_submitted else "running",
        is_submitted=is_submitted,
        dataset_id=dataset_id,
        test_dataset_id=job.test_dataset_id,
        settings=job.settings | ({"could_learn_from": alike} if alike else {}),
        warnings=job.warnings,
        plan=job.plan.to_json(),
        n_trials=job.plan.n_trials,
        time_budget=job.plan.time_budget,
        started_by=job.started_by,
        priority=job.priority,
        learned_from=[vars(study.described()) for study in job.plan.earlier],
        crashes=0,
        records=[],
        revision=0,
        trials_done=0,
        seconds=0,
        created_at=Now(),
    )
    job_id: int = connection.scalars(insert.returning(jobs.c.id)).one()
    for place, study in enumerate(job.plan.earlier):
        row = {"job_id": job_id, "place": place, "content": vars(study)}
        connection.execute(earlier_studies.insert(), row)
    if job.split:
        write_parts(connection, split_parts, job_id, job.split)
    return job_id


def _jobs_to_learn_from(connection: sa.Connection, job: NewJob) -> list[int]:
    """Return the latest jobs with a result and the same parameters, unless it learns already."""
    if job.kind == "table" or job.plan.earlier or len(job.plan.objectives) > 1:
        return []
    latest = (
        sa.select(jobs.c.id, jobs.c.plan)
        .where(jobs.c.kind != "table", jobs.c.best_score.is_not(None))
        .order_by(jobs.c.id.desc())
        .limit(_JOBS_COMPARED)
    )
    names, found = set(job.plan.space.names), connection.execute(latest).all()
    alike = [job_id for job_id, plan in found if _names_in(plan["space"]) == names]
    return alike[:_MOST_SUGGESTED]


def _names_in(space: Json | list[Json]) -> set[str]:
    return {name for each in (space if isinstance(space, list) else [space]) for name in each}


def kept_by(connection: sa.Connection, job_id: int) -> list[EarlierStudy]:
    """Return what a job has kept of the earlier studies that it learns from."""
    query = sa.select(earlier_studies.c.content).filter_by(job_id=job_id).order_by("place")
    return [EarlierStudy(**content) for content in connection.scalars(query)]


def find_job(connection: sa.Connection, job_id: int, *, lock: bool = False) -> StoredJob:
    query = _WITH_CLOCK.where(jobs.c.id == storable_id(job_id))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return StoredJob(**row._asdict())


def find_jobs(
    connection: sa.Connection,
    *conditions: Condition,
    limit: int | None = None,
) -> list[StoredJob]:
    """Return the jobs that meet the conditions, newest first."""
    query = _WITH_CLOCK.where(*conditions).order_by(jobs.c.id.desc()).limit(limit)
    return [StoredJob(**row._asdict()) for row in connection.execute(query)]


def update_job(connection: sa.Connection, job_id: int, **values: object) -> None:
    connection.execute(jobs.update().filter_by(id=job_id).values(**values))


def hand_over(
    connection: sa.Connection, job: StoredJob, status: JobStatus, **values: object
) -> None:
    """Change a locked job's status and owner. Its old owner can write nothing more."""
    if job.kind != "study":
        # The loop proposes its open trials again, and exactly, so nothing is lost with them.
        connection.execute(trials.delete().filter_by(job_id=job.id, status="running"))
    blank = {"owner": None, "lease_until": None, "stop_reason": None, "error": None}
    if status == "succeeded" and job.finish_reason:
        values["stop_reason"] = job.finish_reason
    update_job(connection, job.id, **blank | values, status=status)


def count_queued(connection: sa.Connection) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(jobs.c.status == "queued")) or 0
