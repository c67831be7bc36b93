"""Running a stored job from wherever it stands to its end."""

import time
from dataclasses import dataclass, replace

from tuner.engine.plan import Plan
from tuner.errors import ConflictError, NotFoundError, StoreError, TakenOverError, describe
from tuner.jobs.create import stored_file
from tuner.jobs.results import finished_job
from tuner.store.files import read_split
from tuner.store.leases import Lease
from tuner.store.records import JobResult, JobStatus, StoredJob
from tuner.store.trials import list_trials
from tuner.study.state import StudyState
from tuner.tables.warnings import JobWarning
from tuner.tuning.job import Result, tune_prepared
from tuner.tuning.preparation.splits import Partition
from tuner.tuning.prepared import Prepared, PreviousModel, Setup, restore
from tuner.tuning.renewal import previous_model
from tuner.tuning.report import DELIVERY_CODES, Summary
from tuner.tuning.resources import Listener, PausedError, Resources
from tuner.tuning.scores import Verdict


@dataclass(frozen=True)
class Ending:
    """How a job's run ended. It is stored in a step of its own, which can be tried again."""

    lease: Lease
    study: StudyState
    status: JobStatus
    result: JobResult | None = None
    error: str | None = None

    def store(self) -> None:
        self.lease.release(self.status, self.result, error=self.error)
        self.study.detach()


def run_job(
    lease: Lease,
    resources: Resources,
    listener: Listener,
    prepared: Prepared | None = None,
    began: float | None = None,
) -> Ending:
    """Run a job until it succeeds, fails or pauses, unless its lease or the database is lost.

    A caller that has just `prepared` the job passes that on, with when the user `began` to wait.
    """
    job, began, study = lease.job, began or time.monotonic(), _study_to_run(lease)

    def on_tick() -> None:
        lease.check()
        listener.on_tick()

    try:
        prepared, watched = (
            prepared or _restored(lease, study.plan),
            replace(listener, on_tick=on_tick),
        )
        result = tune_prepared(
            prepared, study, resources, watched, began, _result_so_far(job), lease
        )
        status: JobStatus = "cancelled" if study.stop_reason == "cancelled" else "succeeded"
        return Ending(lease, study, status, _to_store(result, job))
    except (TakenOverError, StoreError):
        raise
    except PausedError:
        return Ending(lease, study, "queued")
    except Exception as error:
        return Ending(lease, study, "failed", error=describe(error))


def _result_so_far(job: StoredJob) -> Result:
    return Result(
        summary=Summary.model_validate(job.summary or {}),
        verdict=Verdict.model_validate(job.verdict) if job.verdict else None,
        warnings=[JobWarning.model_validate(warning) for warning in job.warnings],
    )


def _to_store(result: Result, job: StoredJob) -> JobResult:
    """How the model errs is stored with the summary, but is too long for a job's view."""
    summary = (job.summary or {}) | result.summary.model_dump()
    if result.model is None:
        return JobResult(summary)
    lasting = [warning for warning in job.warnings if warning["code"] not in DELIVERY_CODES]
    return JobResult(
        summary | {"errors": result.errors and result.errors.model_dump()},
        result.model.to_bytes(),
        result.verdict.model_dump() if result.verdict else None,
        lasting + [warning.model_dump() for warning in result.warnings],
    )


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
    if not (earlier := job.settings.get("from_job")):
        return prepared
    try:
        previous = previous_model(finished_job(lease.db, earlier), table, prepared)
    except (NotFoundError, ConflictError):  # it was deleted meanwhile, or no longer loads
        previous = PreviousModel(earlier, is_gone=True)
    return replace(prepared, previous=previous)
