"""Reading a job's trials."""

from collections import defaultdict
from dataclasses import dataclass, fields, replace

import sqlalchemy as sa

from tuner.engine.curve import Curve, StepReport, score_from_json
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial, TrialStatus
from tuner.store.database import Database
from tuner.store.records import StoredJob
from tuner.store.rows import Condition, find_job, storable_id, trials_of_job, update_job
from tuner.store.schema import reports, trials

_TRIAL = [trials.c[column.name] for column in fields(Trial)]
_NEW_REPORTS = (
    sa.select(*reports.c["number", "step", "score"])
    .where(reports.c.job_id == sa.bindparam("job"), reports.c.revision > sa.bindparam("after"))
    .order_by(reports.c.revision)
)
_KEYS_IN_A_QUERY = 200
"""SQLite limits the depth of an expression."""


@dataclass(frozen=True)
class StoredTrial:
    trial: Trial
    revision: int
    """The job's revision at this trial's last change."""


def list_trials(
    db: Database,
    job_id: int,
    after: int = 0,
    *,
    limit: int | None = None,
    particle: int | None = None,
    status: TrialStatus | None = None,
    finished_only: bool = False,
) -> list[StoredTrial]:
    """List the trials that began or ended after a revision, in the order of those changes."""
    conditions = [] if particle is None else [trials.c.particle == particle]
    conditions += [trials.c.status != "running"] if finished_only else []
    with db.read() as connection:
        is_cancelled = find_job(connection, job_id).status == "cancelled"
        if status is not None:
            is_open = status == ("cancelled" if is_cancelled else "running")
            if status == "running" and not is_open:
                return []
            conditions.append(trials.c.status == ("running" if is_open else status))
        found = changed_trials(connection, job_id, after, *conditions, limit=limit)
        return _with_open_state(connection, job_id, found)


def get_trials(db: Database, keys: list[tuple[int, int]]) -> dict[tuple[int, int], StoredTrial]:
    """Return trials by their job's id and their number, leaving out those that do not exist."""
    query, found = sa.select(trials.c.job_id, trials.c.revision, *_TRIAL), {}
    with db.read() as connection:
        for start in range(0, len(keys), _KEYS_IN_A_QUERY):
            wanted = [
                trials_of_job(storable_id(job_id)) & (trials.c.number == storable_id(number))
                for job_id, number in keys[start : start + _KEYS_IN_A_QUERY]
            ]
            for job_id, revision, *values in connection.execute(query.where(sa.or_(*wanted))):
                stored = StoredTrial(Trial(*values), revision)
                [found[job_id, values[0]]] = _with_open_state(connection, job_id, [stored])
    return found


def particle_steps(db: Database, job_id: int, first: int, last: int) -> dict[int, list[Trial]]:
    """Return the trials of each particle in a range, in order, with only their scores."""
    query = (
        sa.select(*trials.c["number", "particle", "violation", "score"])
        .where(trials.c.job_id == job_id, trials.c.particle.between(first, last))
        .order_by(trials.c.number)
    )
    steps: dict[int, list[Trial]] = {}
    with db.read() as connection:
        for number, particle, violation, score in connection.execute(query):
            outline = Trial(number, particle, {}, [], [], violation, score=score)
            steps.setdefault(particle, []).append(outline)
    return steps


def changed_trials(
    connection: sa.Connection,
    job_id: int,
    after: int,
    *conditions: Condition,
    limit: int | None = None,
) -> list[StoredTrial]:
    """List the trials that changed after a revision, inside a transaction of the store's."""
    query = (
        sa.select(trials.c.revision, *_TRIAL)
        .where(trials_of_job(job_id), trials.c.revision > after, *conditions)
        .order_by(trials.c.revision)
        .limit(limit)
    )
    return [
        StoredTrial(Trial(*values), revision) for revision, *values in connection.execute(query)
    ]


def new_reports(connection: sa.Connection, job_id: int, after: int) -> list[StepReport]:
    """Return the steps that the open trials have reported after a revision, in order."""
    rows = connection.execute(_NEW_REPORTS, {"job": job_id, "after": after})
    return [StepReport(number, step, score_from_json(score)) for number, step, score in rows]


def announce_open_trials(connection: sa.Connection, job: StoredJob) -> None:
    """Give a locked job's open trials new revisions, so that its followers list them again."""
    is_open = trials_of_job(job.id) & (trials.c.status == "running")
    numbers = sorted(connection.scalars(sa.select(trials.c.number).where(is_open)))
    for revision, number in enumerate(numbers, job.revision + 1):
        this = trials.update().where(trials_of_job(job.id), trials.c.number == number)
        connection.execute(this.values(revision=revision))
    update_job(connection, job.id, revision=job.revision + len(numbers))


def _with_open_state(
    connection: sa.Connection, job_id: int, found: list[StoredTrial]
) -> list[StoredTrial]:
    """Give the open trials their curves, and in a cancelled study the status "cancelled".

    Their rows stay "running", so that a resumed study hands them out again.
    """
    if not any(stored.trial.is_open for stored in found):
        return found
    job = find_job(connection, job_id)
    status: TrialStatus = "cancelled" if job.status == "cancelled" else "running"
    objectives = Objectives(job.plan["direction"])
    curves: dict[int, Curve] = defaultdict(lambda: Curve(objectives, {}))
    for report in new_reports(connection, job_id, 0):
        curves[report.number].add(report)

    def shown(trial: Trial) -> Trial:
        curve = curves[trial.number].scores if trial.number in curves else trial.curve
        return replace(trial, status=status, curve=curve) if trial.is_open else trial

    return [replace(stored, trial=shown(stored.trial)) for stored in found]
