"""Running one claimed job from wherever it stands to its end."""

from collections.abc import Callable
from dataclasses import dataclass

from joblib import cpu_count

from tuner.engine.trial import Trial
from tuner.errors import ConflictError, StoreError, TakenOverError, TunerError, describe
from tuner.evaluation.loop import RunLoop, call_once, commonest_failure
from tuner.evaluation.pool import Pool
from tuner.evaluation.workers import Call
from tuner.jobs.create import TableFile
from tuner.jobs.problem import frame_problem
from tuner.jobs.settings import TuneSettings
from tuner.jobs.work import TableWork
from tuner.store.claims import Claim
from tuner.store.database import Database
from tuner.store.jobs import find_job, plan_of
from tuner.study import Study


@dataclass
class Runner:
    """Where and how this process runs jobs. None of it changes a job's trials."""

    workers: int | None = None
    on_trial: Callable[[Study, Trial], None] = lambda study, trial: None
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
        size = min(self.workers or cpu_count(), most_useful)
        with Pool(TableWork(problem, file.reading), size) as workers:
            RunLoop(
                study,
                workers,
                len(problem.splits),
                settings.racing,
                settings.trial_timeout,
                on_trial=lambda trial: self.on_trial(study, trial),
                check=check,
            ).run()
            if study.best is None:
                raise TunerError(f"Every trial failed. {commonest_failure(study.trials)}")
            self.on_stage("Fitting the best model on all rows")
            model: bytes = call_once(workers, Call("refit", (study.best.params,)), check)
            return model


def take_over(db: Database, job_id: int) -> Claim | None:
    """Claim a job at once, whoever has it. None if it has nothing left to do."""
    with db.write() as connection:
        job = find_job(connection, job_id, lock=True)
        if job.kind != "table":
            raise ConflictError(
                f"Job {job_id} is evaluated by your own program. Run that again to resume it."
            )
        return None if job.status == "succeeded" else Claim(db, connection, job)
