"""Going on with a job, perhaps with a larger budget, or finishing it where it stands."""

from typing import get_args

from tuner.engine.plan import RuleStop
from tuner.errors import ConflictError, InputError
from tuner.jobs.limits import Limits
from tuner.store.database import Database
from tuner.store.jobs import locked_job
from tuner.store.leases import Lease
from tuner.store.records import NO_RESULT, Budgets, StoredJob
from tuner.tuning.report import FINAL_CODES
from tuner.tuning.settings import Budget

_FINAL_STOPS = ("exhausted", *get_args(RuleStop))


def take_over(db: Database, job_id: int, budget: Budget | None) -> Lease | None:
    """Take a table's job at once, whoever has it. None if this process has nothing to run.

    Without a budget, the job is finished where it stands.
    """
    with locked_job(db, job_id) as locked:
        if budgets := _raised(locked.job, budget) if budget else _to_finish(locked.job):
            locked.set_budgets(budgets)
        elif locked.job.status == "succeeded":
            return None
        if locked.job.kind == "study":
            locked.reopen_study()
            return None
        return locked.lease()


def requeue(
    db: Database, job_id: int, budget: Budget | None, limits: Limits, retry_key: str | None = None
) -> None:
    """Give a job to the queue, or open a study again. Without a budget, it is only finished."""
    limits.check("trials", budget.n_trials if budget else None)
    with locked_job(db, job_id) as locked:
        job = locked.job
        if locked.is_repeat(retry_key):
            return
        if budgets := _raised(job, budget) if budget else _to_finish(job):
            locked.set_budgets(budgets)
        elif job.status == "succeeded":
            if budget:
                raise ConflictError(f"Job {job_id} has succeeded. To go on, raise its budget.")
            return
        if job.kind == "study":
            locked.reopen_study()
        elif budgets or job.status not in ("queued", "running") or job.is_abandoned:
            locked.enqueue(limits.check_room)


def _to_finish(job: StoredJob) -> Budgets | None:
    """Budgets that allow no further trial, and the final fits as long as they take."""
    if job.kind != "table":
        raise ConflictError(f"Job {job.id} is a {job.kind}, and only a table's job has a model.")
    if job.best_number is None:
        raise ConflictError(f"Job {job.id} has no complete trial to make a model from.")
    is_current = (job.summary or {}).get("model_trial") == job.best_number
    is_whole = all(warning["code"] not in FINAL_CODES for warning in job.warnings)
    is_done = job.status == "succeeded" and is_current and is_whole
    return None if is_done else Budgets(job.trials_done, None)


def _raised(job: StoredJob, asked: Budget) -> Budgets | None:
    """The job's new budgets, or None if they stay."""
    if job.kind == "search":
        raise ConflictError(f"Job {job.id} is a PSOSearchCV. Run its program again to resume it.")
    if asked.n_trials in (None, job.n_trials) and asked.time_budget in (None, job.time_budget):
        if job.status == "failed" and job.stop_reason in NO_RESULT:
            raise ConflictError(
                f"Job {job.id} has used its budget. {NO_RESULT[job.stop_reason]} To go on, mend "
                "the cause and raise the budget."
            )
        return None
    if job.stop_reason in _FINAL_STOPS:
        raise ConflictError(
            f"Job {job.id} stopped by {job.stop_reason!r}, which no budget changes."
        )
    for total, spent in [(asked.n_trials, job.trials_done), (asked.time_budget, job.seconds)]:
        if total is not None and total <= spent:
            raise InputError(f"The new budget is the total, and {spent:g} is spent already.")
    # The other budget goes if it is used up, or it would end the job again at once.
    has_trials = job.n_trials is None or job.trials_done < job.n_trials
    has_time = job.stop_reason != "time_budget" and job.seconds < (job.time_budget or 0)
    budgets = Budgets(
        asked.n_trials or (job.n_trials if has_trials else None),
        asked.time_budget or (job.time_budget if has_time else None),
    )
    if budgets.n_trials is None and job.read_plan().swarm.needs_trial_budget:
        raise InputError("Its inertia schedule needs a number of trials, so raise that too.")
    return budgets
