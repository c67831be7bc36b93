"""A stored job's diagnosis."""

from tuner.engine.trial import Trial
from tuner.store.database import Database
from tuner.store.jobs import get_job, succeeded_jobs
from tuner.store.records import StoredJob
from tuner.store.trials import list_trials
from tuner.swarm.diagnosis import Diagnosis, diagnose

_MOST_REPEATS = 50


def job_diagnosis(db: Database, job_id: int, trials: list[Trial] | None = None) -> Diagnosis:
    """Diagnose a stored job's search. A caller that has its trials already can pass them."""
    job = get_job(db, job_id)
    if trials is None:
        trials = [stored.trial for stored in list_trials(db, job_id)]
    in_order = sorted(trials, key=lambda trial: trial.number)
    diagnosis = diagnose(job.read_plan(), in_order, _repeats(db, job))
    if job.status in ("queued", "running"):  # of course it is still improving
        findings = [found for found in diagnosis.findings if found.code != "still_improving"]
        return Diagnosis(diagnosis.rounds, findings)
    return diagnosis


def _repeats(db: Database, job: StoredJob) -> list[float]:
    """Return the best scores of the jobs on the same table that differ only in their seed."""

    def without_seed(each: StoredJob) -> object:
        # Jobs from earlier releases have a digest of their request among their settings.
        apart = {"seed": None, "name": None, "digest": None, "priority": None}
        return each.plan | apart, each.settings | apart, each.n_trials, each.finish_reason

    others = succeeded_jobs(db, job.dataset_id, _MOST_REPEATS) if job.dataset_id else []
    by_seed = {
        each.plan["seed"]: each.best_score
        for each in others
        if without_seed(each) == without_seed(job)
    }
    return [
        score for seed, score in by_seed.items() if seed != job.plan["seed"] and score is not None
    ]
