"""Running a stored job from wherever it stands to its end."""

import time
from dataclasses import asdict, replace

from tuner.errors import StoreError, TakenOverError, describe
from tuner.evaluation.state import StudyState
from tuner.jobs.create import stored_file
from tuner.store.files import read_split
from tuner.store.leases import Lease
from tuner.store.records import JobResult
from tuner.tuning.deliver import Earlier
from tuner.tuning.problem import Problem, Setup
from tuner.tuning.report import FINAL_CODES, Summary
from tuner.tuning.run import Listener, Resources, search_and_deliver, summary_of
from tuner.tuning.splits import Partition


def run_job(
    lease: Lease,
    resources: Resources,
    listener: Listener,
    problem: Problem | None = None,
    began: float | None = None,
) -> StudyState:
    """End the job as succeeded or failed, unless its lease or the database is lost.

    A caller that has just prepared the job passes its `problem`, and when the user `began` to wait.
    """
    job, began = lease.job, began or time.monotonic()
    study = StudyState(job.read_plan(), lease.storage())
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
        result = JobResult(summary_of(study, delivery, before).model_dump())
        if delivery:
            lasting = [warning for warning in job.warnings if warning["code"] not in FINAL_CODES]
            result = replace(
                result,
                model=delivery.model.to_bytes(),
                verdict=delivery.verdict.model_dump() if delivery.verdict else None,
                warnings=lasting + [asdict(concern) for concern in delivery.warnings],
            )
    except (TakenOverError, StoreError):
        raise
    except Exception as error:
        lease.release("failed", error=describe(error))
    else:
        lease.release("cancelled" if study.stop_reason == "cancelled" else "succeeded", result)
    study.detach()
    return study


def _stored_problem(lease: Lease) -> Problem:
    job, setup = lease.job, Setup.model_validate(lease.job.settings)
    assert job.dataset_id is not None
    table = stored_file(lease.db, job.dataset_id, setup.kinds, setup.is_legacy).table
    partition = Partition.from_bytes(read_split(lease.db, job.id))
    return Problem.of(table, setup, partition, job.plan["seed"])
