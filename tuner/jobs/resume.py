"""Going on with a job, perhaps with a larger budget, or finishing it where it stands."""

from typing import Any, get_args

from tuner.engine.flock import RuleStop
from tuner.engine.inertia import FOLLOW_THE_BUDGET
from tuner.errors import ConflictError, InputError
from tuner.jobs.limits import Limits
from tuner.jobs.settings import Budget
from tuner.jobs.submit import check_room
from tuner.jobs.views import FINISH_CODES
from tuner.store.claims import Claim, is_abandoned
from tuner.store.database import Database
from tuner.store.files import Row
from tuner.store.jobs import find_job, hand_over, is_repeat, update_job

_FINAL_STOPS = ("exhausted", *get_args(RuleStop))


def take_over(db: Database, job_id: int, budget: Budget | None) -> Claim | None:
    """Claim a table's job at once, whoever has it. None if this process has nothing to run.

    Without a budget, the job is finished where it stands.
    """
    with db.write() as connection:
        job = find_job(connection, job_id, lock=True)
        changes = _changes(job, budget) if budget else _to_finish(job)
        if job.status == "succeeded" and not changes:
            return None
        if job.kind == "study":
            hand_over(connection, job, "running", **changes)
            return None
        update_job(connection, job_id, crashes=0, **changes)
        return Claim(db, connection, find_job(connection, job_id))


def requeue(
    db: Database, job_id: int, budget: Budget | None, limits: Limits, retry_key: str | None = None
) -> None:
    """Give a job to the queue, or open a study again. Without a budget, it is only finished."""
    limits.check("trials", budget.n_trials if budget else None)
    with db.exclusive() as connection:
        job = find_job(connection, job_id, lock=True)
        if is_repeat(connection, job, retry_key):
            return
        changes = _changes(job, budget) if budget else _to_finish(job)
        if job.status == "succeeded" and not changes:
            if budget:
                raise ConflictError(f"Job {job_id} has succeeded. To go on, raise its budget.")
        elif job.kind == "study":
            hand_over(connection, job, "running", **changes)
        elif changes or job.status not in ("queued", "running") or is_abandoned(job):
            check_room(connection, limits)
            hand_over(connection, job, "queued", is_submitted=True, crashes=0, **changes)


def _to_finish(job: Row) -> dict[str, Any]:
    """The budgets that allow no further trial, and the final fits as long as they take."""
    if job.kind != "table":
        raise ConflictError(f"Job {job.id} is a {job.kind}, and only a table's job has a model.")
    if job.best_number is None:
        raise ConflictError(f"Job {job.id} has no complete trial to make a model from.")
    is_current = (job.summary or {}).get("model_trial") == job.best_number
    is_whole = all(warning["code"] not in FINISH_CODES for warning in job.warnings)
    if job.status == "succeeded" and is_current and is_whole:
        return {}
    return {"n_trials": job.trials_done, "time_budget": None}


def _changes(job: Row, budget: Budget) -> dict[str, Any]:
    if job.kind == "search":
        raise ConflictError(f"Job {job.id} is a PSOSearchCV. Run its program again to resume it.")
    given = budget.model_dump(exclude_none=True)
    if all(job._mapping[name] == value for name, value in given.items()):
        return {}
    if job.stop_reason in _FINAL_STOPS:
        raise ConflictError(
            f"Job {job.id} stopped by {job.stop_reason!r}, which no budget changes."
        )
    spent = {"n_trials": job.trials_done, "time_budget": job.seconds}
    for name, value in given.items():
        if value <= spent[name]:
            raise InputError(f"The new budget is the total, and {spent[name]:g} is spent already.")
    # The other budget would end the job again at once if it is used up.
    used_up = [name for name, amount in spent.items() if amount >= (job._mapping[name] or 1e18)]
    used_up += ["time_budget"] * (job.stop_reason == "time_budget")  # part went to the final fits
    is_scheduled = job.plan["swarm"]["inertia"] in FOLLOW_THE_BUDGET
    if is_scheduled and "n_trials" in used_up and "n_trials" not in given:
        raise InputError("Its inertia schedule needs a number of trials, so raise that too.")
    return dict.fromkeys(used_up) | given
