"""Running a stored job from wherever it stands to its end."""

import operator
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tuner.engine.plan import Plan
from tuner.engine.values import Json
from tuner.errors import ConflictError, NotFoundError, StoreError, TakenOverError, describe
from tuner.jobs.datasets import stored_file, stored_test
from tuner.jobs.results import finished_job
from tuner.jobs.views import job_views
from tuner.store.files import read_split
from tuner.store.leases import Lease
from tuner.store.records import JobStatus, StoredJob
from tuner.store.trials import list_trials
from tuner.study.state import StudyState
from tuner.tuning.finished import Result
from tuner.tuning.job import tune_prepared
from tuner.tuning.preparation.splits import Partition
from tuner.tuning.prepare import judged_by
from tuner.tuning.prepared import Prepared, PreviousModel, Setup, restore
from tuner.tuning.report import DELIVERY_CODES
from tuner.tuning.resources import Listener, PausedError, Resources
from tuner.tuning.search import family_bests


def run_job(
    lease: Lease,
    resources: Resources,
    listener: Listener,
    prepared: Prepared | None = None,
    began: float | None = None,
    persist: Callable[[Callable[[], None]], None] = operator.call,
) -> StudyState:
    """Run a job until it succeeds, fails or pauses, store that, and return its search.

    It raises if the lease or the database is lost. A caller that has just `prepared` the job passes
    that on, with when the user `began` to wait. `persist` makes the last write, and may repeat it.
    """
    job, began, study = lease.job, began or time.monotonic(), _study_to_run(lease)

    def on_tick() -> None:
        lease.check()
        listener.on_tick()

    try:
        prepared = prepared or _restored(lease, study.plan)
        watched, [earlier] = replace(listener, on_tick=on_tick), job_views(lease.db, [job])
        result = tune_prepared(prepared, study, resources, watched, began, earlier, lease)
        status: JobStatus = "cancelled" if study.stop_reason == "cancelled" else "succeeded"
        persist(partial(lease.release, status, **_to_store(result, job, study)))
    except (TakenOverError, StoreError):
        raise
    except PausedError:
        persist(partial(lease.release, "queued"))
    except Exception as error:
        persist(partial(lease.release, "failed", error=describe(error)))
    study.detach()
    return study


def _to_store(result: Result | None, job: StoredJob, study: StudyState) -> Json:
    """Return what a result changes in its job. Without one, the last model and verdict stay."""
    if result is None:
        families = [each.model_dump() for each in family_bests(study)]
        return {"summary": (job.summary or {}) | {"families": families}}
    # How the model errs is stored with the summary, but is too long for a job's view.
    errors = {"errors": result.errors and result.errors.model_dump()}
    lasting = [warning for warning in job.warnings if warning["code"] not in DELIVERY_CODES]
    return {
        "model": result.model.to_bytes(),
        "held_out": result.verdict_rows.to_bytes() if result.verdict_rows else b"",
        "summary": (job.summary or {}) | result.summary.model_dump() | errors,
        "verdict": result.verdict and result.verdict.model_dump(),
        "warnings": lasting + [warning.model_dump() for warning in result.warnings],
    }


def _study_to_run(lease: Lease) -> StudyState:
    """Open the job's search. If the job is being finished, the search allows no further trial."""
    job, plan = lease.job, lease.job.read_plan()
    if job.finish_reason is None:
        return StudyState(plan, lease.storage())
    # A copy in memory, so that the stored budgets stay those that the user asked for. Without a
    # time budget, the final fits take as long as they need.
    trials = [each.trial for each in list_trials(lease.db, job.id, finished_only=True)]
    return StudyState(replace(plan, n_trials=len(trials), time_budget=None), trials=trials)


def _restored(lease: Lease, plan: Plan) -> Prepared:
    job, setup = lease.job, Setup.model_validate(lease.job.settings)
    assert job.dataset_id is not None
    table = stored_file(lease.db, job.dataset_id, setup).table
    prepared = restore(table, setup, Partition.from_bytes(read_split(lease.db, job.id)), plan)
    earlier, from_job = None, job.settings.get("from_job")
    with suppress(NotFoundError, ConflictError):  # it was deleted meanwhile, or no longer loads
        earlier = finished_job(lease.db, from_job) if from_job else None
    prepared = judged_by(prepared, table, stored_test(lease.db, job), earlier)
    if from_job and not earlier:
        return replace(prepared, previous=PreviousModel(from_job, is_gone=True))
    return prepared
