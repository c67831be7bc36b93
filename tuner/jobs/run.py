"""Running one claimed job from wherever it stands to its end."""

from collections.abc import Callable
from dataclasses import dataclass

from joblib import cpu_count

from tuner.errors import StoreError, TakenOverError, TunerError, describe
from tuner.evaluation.loop import RunLoop, call_once, commonest_failure
from tuner.evaluation.placement import place
from tuner.evaluation.workers import Call
from tuner.jobs.create import TableFile
from tuner.jobs.limits import Limits
from tuner.jobs.problem import frame_problem
from tuner.jobs.settings import TuneSettings
from tuner.jobs.work import TableWork
from tuner.store.claims import Claim
from tuner.store.jobs import plan_of
from tuner.study import Study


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

    def run(self, claim: Claim, file: TableFile | None = None) -> None:
        """End the job as succeeded or failed, unless its claim or the database is lost."""
        try:
            model = self._tune(claim, file or TableFile.stored(claim.db, claim.job.dataset_id))
        except (TakenOverError, StoreError):
            raise
        except Exception as error:
            claim.release("failed", error=describe(error))
        else:
            claim.release("succeeded", model)

    def _tune(self, claim: Claim, file: TableFile) -> bytes:
        def check() -> None:
            claim.check()
            self.check()

        plan = plan_of(claim.job)
        settings = TuneSettings.model_validate(claim.job.settings, extra="ignore")
        problem = frame_problem(file.table, settings, plan.seed)
        study = Study.from_plan(plan, claim.ledger())
        most_useful = (plan.window or 1) * len(problem.splits)
        work, size = TableWork(problem, file.reading), self.workers or cpu_count()
        seconds = self.limits.fit_seconds if self.limits else None
        memory = self.limits.fit_mb * 2**20 if self.limits else None
        with place(work, most_useful, size, self.cluster, memory) as workers:
            RunLoop(
                study,
                workers,
                len(problem.splits),
                settings.racing,
                settings.trial_timeout or seconds,
                on_trial=lambda _: self.on_trial(study),
                check=check,
            ).run()
            if study.best is None:
                raise TunerError(f"Every trial failed. {commonest_failure(study.trials)}")
            self.on_stage("Fitting the best model on all rows")
            model: bytes = call_once(workers, Call("refit", (study.best.params,), seconds), check)
            return model
