"""Running a stored job from wherever it stands to its end."""

import time
from dataclasses import dataclass, replace

from tuner.errors import ConflictError, NotFoundError, StoreError, TakenOverError, describe
from tuner.jobs.create import stored_file
from tuner.jobs.results import finished_job
from tuner.store.files import read_split
from tuner.store.leases import Lease
from tuner.store.records import JobResult, JobStatus
from tuner.store.trials import list_trials
from tuner.study.state import StudyState
from tuner.tuning.deliver import Earlier
from tuner.tuning.problem import Problem, Rival, Setup
from tuner.tuning.renewal import rival
from tuner.tuning.report import DELIVERY_CODES, Summary
from tuner.tuning.run import Listener, PausedError, Resources, search_and_deliver, summary_of
from tuner.tuning.splits import Partition


@dataclass(frozen=True)
class Ending:
    """What came of a run. It is apart from the storing, which can then be tried again."""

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
    problem: Problem | None = None,
    began: float | None = None,
) -> Ending:
    """Run it until it succeeds, fails or pauses, unless its lease or the database is lost.

    A caller that has just prepared the job passes its `problem`, and when the user `began` to wait.
    """
    job, began = lease.job, began or time.monotonic()
    study = _study_to_run(lease)
    before = Summary.model_validate(job.summary or {})
    verdict = job.verdict or {}
    earlier = Earlier(
        before.model_rows or 0,
        verdict.get("uses", 0),
        verdict.get("nested_trials", 0),
        was_cut_short=any(warning["code"] == "short_fit" for warning in job.warnings),
    )

    def on_tick() -> None:
        lease.check()
        listener.on_tick()

    try:
        watched = replace(listener, on_tick=on_tick)
        delivery = search_and_deliver(
            problem or _stored_problem(lease), study, resources, watched, began, earlier, lease
        )
        is_cancelled = study.stop_reason == "cancelled"
        # How the model errs is stored with the summary, but is too long for a job's view.
        result = JobResult((job.summary or {}) | summary_of(study, delivery, before).model_dump())
        if delivery:
            errors = delivery.findings.errors
            lasting = [warning for warning in job.warnings if warning["code"] not in DELIVERY_CODES]
            result = replace(
                result,
                summary=result.summary | {"errors": errors and errors.model_dump()},
                model=delivery.model.to_bytes(),
                verdict=delivery.verdict.model_dump() if delivery.verdict else None,
                warnings=lasting + [warning.model_dump() for warning in delivery.warnings],
            )
    except (TakenOverError, StoreError):
        raise
    except PausedError:
        return Ending(lease, study, "queued")
    except Exception as error:
        return Ending(lease, study, "failed", error=describe(error))
    return Ending(lease, study, "cancelled" if is_cancelled else "succeeded", result)


def _study_to_run(lease: Lease) -> StudyState:
    """Open the job's search. If the job is being finished, the search allows no further trial."""
    job, plan = lease.job, lease.job.read_plan()
    if job.finish_reason is None:
        return StudyState(plan, lease.storage())
    # A copy in memory, so that the stored budgets stay those that the user asked for. Without a
    # time budget, the final fits take as long as they need.
    trials = [each.trial for each in list_trials(lease.db, job.id, finished_only=True)]
    return StudyState(replace(plan, n_trials=len(trials), time_budget=None), trials=trials)


def _stored_problem(lease: Lease) -> Problem:
    job, setup = lease.job, Setup.model_validate(lease.job.settings)
    assert job.dataset_id is not None
    table = stored_file(lease.db, job.dataset_id, setup).table
    partition = Partition.from_bytes(read_split(lease.db, job.id))
    problem = Problem.of(table, setup, partition, job.plan["seed"])
    if earlier := job.settings.get("from_job"):
        try:
            problem.rival = rival(finished_job(lease.db, earlier), table, problem)
        except (NotFoundError, ConflictError):  # it was deleted meanwhile, or no longer loads
            problem.rival = Rival(earlier, is_gone=True)
    return problem
