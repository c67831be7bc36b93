"""Running one claimed job from wherever it stands to its end."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from joblib import cpu_count

from tuner.engine.trial import Trial
from tuner.errors import StoreError, TakenOverError, TunerError, describe
from tuner.evaluation.loop import RunLoop, commonest_failure
from tuner.evaluation.placement import place
from tuner.jobs.create import TableFile
from tuner.jobs.finish import Earlier, Ending, Finisher, family_bests
from tuner.jobs.judge import NESTED_TRIALS
from tuner.jobs.limits import Limits
from tuner.jobs.problem import Problem
from tuner.jobs.views import FINISH_CODES
from tuner.jobs.work import TableWork
from tuner.models.splits import Partition
from tuner.store.claims import Claim
from tuner.store.files import read_split
from tuner.store.jobs import plan_of
from tuner.study import Study

_SHORTEST_TIMEOUT = 10.0


@dataclass
class Runner:
    """Where and how this process runs jobs. None of it changes a job's trials."""

    workers: int | None = None
    cluster: str | None = None
    limits: Limits | None = None
    on_trial: Callable[[Study], None] = lambda study: None
    on_stage: Callable[[str], None] = lambda stage: None
    check: Callable[[], None] = lambda: None
    """Called several times a second. What it raises must not be an `Exception`."""

    def run(self, claim: Claim, file: TableFile | None = None, began: float | None = None) -> None:
        """End the job as succeeded or failed, unless its claim or the database is lost.

        `began` is when the user started to wait, by `time.monotonic`, if that was before now.
        """
        began = began or time.monotonic()
        try:
            job = claim.job
            reading = job.settings["kinds"], job.settings["is_legacy"]
            file = file or TableFile.stored(claim.db, job.dataset_id, *reading)
            result = self._tune(claim, file, began)
        except (TakenOverError, StoreError):
            raise
        except Exception as error:
            claim.release("failed", error=describe(error))
        else:
            claim.release("succeeded", **result)

    def _tune(self, claim: Claim, file: TableFile, began: float) -> dict[str, Any]:
        job, plan, settings = claim.job, plan_of(claim.job), claim.job.settings
        partition = Partition.from_bytes(read_split(claim.db, job.id))
        problem = Problem.restore(file.table, settings, partition, plan.seed)
        study, work = Study.from_plan(plan, claim.ledger()), TableWork(problem)
        size, budget = self.workers or cpu_count(), plan.time_budget or math.inf
        fit_seconds = self.limits.fit_seconds if self.limits else None
        summary = job.summary or {}
        earlier = Earlier(summary.get("model_rows", 0), (job.verdict or {}).get("uses", 0))
        finisher = Finisher(problem, plan, size, settings["racing"], fit_seconds, earlier)
        first_trials = study.trials[:NESTED_TRIALS]

        def check() -> None:
            claim.check()
            self.check()

        def on_trial(trial: Trial) -> None:
            if trial.number < NESTED_TRIALS:
                first_trials.append(trial)
            if best := study.best:
                study.reserved_seconds = preparation + finisher.reserve(best, first_trials, budget)
                if self.limits and study.trials_done >= self.limits.trials:
                    study.reserved_seconds = budget  # only a time budget gets this far
            self.on_trial(study)

        # Under a time budget, no one fit may use up most of it.
        patience = min(max(budget / 4, _SHORTEST_TIMEOUT), fit_seconds or math.inf)
        timeout = settings["trial_timeout"] or (None if math.isinf(patience) else patience)
        memory = self.limits.fit_mb * 2**20 if self.limits else None
        most_useful = (plan.window or 1) * len(work.splits)
        with place(work, most_useful, size, self.cluster, memory) as workers:
            preparation = time.monotonic() - began
            RunLoop(
                study, workers, len(work.splits), settings["racing"], timeout, on_trial, check=check
            ).run()
            if (best := study.best) is None:
                raise TunerError(f"Every trial failed. {commonest_failure(study.trials)}")
            self.on_stage("Fitting the final models")
            seconds_left = budget - preparation - study.seconds
            ending = finisher.finish(workers, best, study.trials_done, seconds_left, check)
        families = {"families": family_bests(study.trials, best)}
        if ending is None:
            return {"summary": summary | families}
        lasting = [warning for warning in job.warnings if warning["code"] not in FINISH_CODES]
        return {
            "model": ending.model.to_bytes(),
            "verdict": ending.verdict.model_dump() if ending.verdict else None,
            "warnings": lasting + [asdict(concern) for concern in ending.concerns],
            "summary": _about_the_model(ending, best) | families,
        }


def _about_the_model(ending: Ending, best: Trial) -> dict[str, Any]:
    weights = getattr(ending.model, "class_weights_", None)
    return {
        "model_trial": best.number,
        "model_rows": ending.rows,
        "threshold": getattr(ending.model, "threshold_", None),
        "positive_class": getattr(ending.model, "positive_class_", None),
        "class_weights": weights and {str(label): weight for label, weight in weights.items()},
    }
