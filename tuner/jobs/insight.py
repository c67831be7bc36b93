"""A stored job's diagnosis."""

import sqlalchemy as sa

from tuner.engine.diagnosis import Diagnosis, diagnose
from tuner.engine.trial import Trial
from tuner.jobs.views import job_views
from tuner.store.database import Database
from tuner.store.files import Row
from tuner.store.jobs import find_job, find_jobs, plan_of
from tuner.store.schema import jobs
from tuner.store.trials import changed_trials

_MOST_REPEATS = 50


def job_diagnosis(db: Database, job_id: int, trials: list[Trial] | None = None) -> Diagnosis:
    """A caller that has the job's trials already can pass them."""
    with db.read() as connection:
        job = find_job(connection, job_id)
        if trials is None:
            trials = [trial for _, trial in changed_trials(connection, job_id, 0)]
        others = _repeats(connection, job)
    diagnosis = diagnose(plan_of(job), sorted(trials, key=lambda trial: trial.number), others)
    if job.status in ("queued", "running"):  # of course it is still improving
        findings = [found for found in diagnosis.findings if found.code != "still_improving"]
        return Diagnosis(diagnosis.rounds, findings)
    return diagnosis


def _repeats(connection: sa.Connection, job: Row) -> list[float]:
    """The best scores of the same job under other seeds. Of a study, the objective is unknown."""

    def essence(row: Row) -> object:
        apart = {"seed": None, "name": None, "digest": None}
        return row.plan | apart, row.settings | apart, row.n_trials

    if job.kind != "table":
        return []
    same_table = jobs.c.dataset_id == job.dataset_id, jobs.c.status == "succeeded"
    rows = [
        row
        for row in find_jobs(connection, *same_table, limit=_MOST_REPEATS)
        if essence(row) == essence(job)
    ]
    by_seed = {view.seed: view.best.score for view in job_views(connection, rows) if view.best}
    return [
        score for seed, score in by_seed.items() if seed != job.plan["seed"] and score is not None
    ]
