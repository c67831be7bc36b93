"""Going on with a job, perhaps with a larger budget, or finishing it where it stands."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, get_args

from tuner.engine.plan import FinalStop, StopReason
from tuner.engine.space import Space
from tuner.engine.values import Json
from tuner.errors import ConflictError, InputError
from tuner.models import OWN_SCORER
from tuner.models.families import FAMILY_NAMES, family_named
from tuner.models.spaces import parameter_names
from tuner.store.database import Database
from tuner.store.files import read_model
from tuner.store.jobs import LockedJob, get_job, locked_job
from tuner.store.leases import Lease
from tuner.store.records import NO_RESULT, StoredJob
from tuner.tables.warnings import JobWarning
from tuner.tuning.report import FINAL_CODES
from tuner.tuning.settings import Budget
from tuner.utils.access import ANYONE, Person

if TYPE_CHECKING:
    from tuner.jobs.limits import Limits

_FINAL_STOPS = ("exhausted", *get_args(FinalStop))


def job_to_resume(
    db: Database,
    job_id: int,
    budget: Budget,
    limits: "Limits | None" = None,
    person: Person = ANYONE,
    retry_key: str | None = None,
) -> int:
    """Return the job's own id or, if its space no longer exists, that of a new job from it.

    The new job is queued with the rest of the budget, and the old one stays as it is.
    """
    job = get_job(db, job_id)
    if not (gone := _withdrawn_parameters(job)):
        return job_id
    totals = replace(job, **_new_budgets(job, budget))
    trials = totals.n_trials and totals.n_trials - job.trials_done
    seconds = totals.time_budget and totals.time_budget - job.seconds
    if any(left is not None and left <= 0 for left in (trials, seconds)):
        return job_id
    from tuner.jobs.limits import Limits
    from tuner.jobs.submit import TuneRequest, submit

    given = {name: job.settings[name] for name in job.settings.keys() & TuneRequest.model_fields}
    given |= {"n_trials": trials, "time_budget": seconds, "warm_start": [], "name": None}
    given |= {"space": None, "from_job": job_id if read_model(db, job_id) else None}
    message = (
        f"This job goes on from job {job_id}, whose space has parameters that the model no longer "
        f"takes: {', '.join(gone)}. It searches the model's own space."
    )
    tables = {"dataset": job.dataset_id, "test_dataset": job.test_dataset_id}
    request = TuneRequest.model_validate(given | tables)
    warning = JobWarning(code="space_replaced", message=message)
    return submit(db, request, limits or Limits(), person, retry_key, [warning])


def _withdrawn_parameters(job: StoredJob) -> list[str]:
    """Return the parameters of a job's own space that an earlier release took, but not this."""
    if not job.settings.get("space") or (model := job.settings["model"]) not in FAMILY_NAMES:
        return []
    known = parameter_names(family_named(model), job.settings["task"])
    return [name for name in Space(job.settings["space"]).names if name not in known]


def take_over(db: Database, job_id: int, budget: Budget | None) -> Lease | None:
    """Lease a job from whoever has it, or return None if this process has nothing to run.

    Without a budget, the job is finished where it stands.
    """
    with locked_job(db, job_id) as locked:
        if not _set_goal(locked, budget) and locked.job.status == "succeeded":
            return None
        if locked.job.kind == "study":
            locked.reopen_study()
            return None
        return locked.lease()


def requeue(
    db: Database, job_id: int, budget: Budget | None, limits: "Limits", retry_key: str | None = None
) -> None:
    """Give a job to the queue, or open a study again. Without a budget, it is only finished."""
    limits.check("trials", budget.n_trials if budget else None)
    with locked_job(db, job_id) as locked:
        job = locked.job
        if locked.is_repeat(
            retry_key, f"resume {budget.model_dump_json()}" if budget else "finish"
        ):
            return
        is_changed = _set_goal(locked, budget)
        if not is_changed and job.status == "succeeded":
            if budget:
                raise ConflictError(f"Job {job_id} has succeeded. To go on, raise its budget.")
            return
        if job.kind == "study":
            locked.reopen_study()
        elif is_changed or job.status not in ("queued", "running") or job.is_abandoned:
            locked.enqueue(limits.check_room)


def _set_goal(locked: LockedJob, budget: Budget | None) -> bool:
    """Set the job to resume or, without a budget, to finish. Return whether that is new work."""
    job = locked.job
    if str(job.settings.get("metric")).endswith(OWN_SCORER):
        raise ConflictError(
            f"Job {job.id} is scored by a Python object, which is not stored. To go on, call tune "
            f"with that scorer{' and from_job' * bool(job.summary)}."
        )
    if budget is None:
        if not _needs_finishing(job):
            return False
        locked.update({"finish_reason": job.finish_reason or _why_the_search_ended(job)})
        return True
    budgets = _new_budgets(job, budget)
    # Only a job that was finished early has some budget left to go on with.
    if not budgets and job.finish_reason != "finished_early":
        return False
    locked.update(budgets | {"finish_reason": None})
    return True


def _needs_finishing(job: StoredJob) -> bool:
    """Return whether the job lacks a model that was made in full from its best trial."""
    if job.kind != "table":
        raise ConflictError(f"Job {job.id} is a {job.kind}, and only a table's job has a model.")
    if job.best_number is None:
        raise ConflictError(f"Job {job.id} has no complete trial to make a model from.")
    is_current = (job.summary or {}).get("model_trial") == job.best_number
    is_whole = all(warning["code"] not in FINAL_CODES for warning in job.warnings)
    return not (job.status == "succeeded" and is_current and is_whole)


def _why_the_search_ended(job: StoredJob) -> StopReason:
    """Return the stop reason for a job that is being finished.

    Its search may have ended by itself before it was cancelled or asked to finish.
    """
    if job.stop_reason not in (None, "cancelled"):
        return job.stop_reason
    if job.trials_done >= (job.n_trials or math.inf):
        return "n_trials"
    return "time_budget" if job.seconds >= (job.time_budget or math.inf) else "finished_early"


def _new_budgets(job: StoredJob, asked: Budget) -> Json:
    """Return the job's new budgets, or nothing if they stay as they are."""
    if job.kind == "search":
        raise ConflictError(f"Job {job.id} is a PSOSearchCV. Run its program again to resume it.")
    if asked.n_trials in (None, job.n_trials) and asked.time_budget in (None, job.time_budget):
        if job.status == "failed" and job.stop_reason in NO_RESULT:
            raise ConflictError(
                f"Job {job.id} has used its budget. {NO_RESULT[job.stop_reason]} To go on, mend "
                "the cause and raise the budget."
            )
        return {}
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
    budgets = {
        "n_trials": asked.n_trials or (job.n_trials if has_trials else None),
        "time_budget": asked.time_budget or (job.time_budget if has_time else None),
    }
    if budgets["n_trials"] is None and job.read_plan().swarm.needs_trial_budget:
        raise InputError("Its inertia schedule needs a number of trials, so raise that too.")
    return budgets
