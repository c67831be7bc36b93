"""Keeping a search in a database, and finding the unfinished run that it continues."""

import os
from dataclasses import replace
from typing import Any

from tuner.engine.plan import Plan
from tuner.store.claims import Claim, is_abandoned
from tuner.store.database import Database
from tuner.store.jobs import add_job, find_job, find_jobs, key_of
from tuner.store.schema import jobs


def claim_search(
    target: str | os.PathLike[str], name: str, plan: Plan, digest: str, settings: dict[str, Any]
) -> tuple[Plan, Claim]:
    db, key = Database(target), key_of("search", digest)
    with db.exclusive() as connection:
        # One that is running right now belongs to another fit, and is left to it.
        unfinished = (
            job.id
            for job in find_jobs(connection, jobs.c.key == key, jobs.c.status != "succeeded")
            if (job.owner is None or is_abandoned(job)) and job.stop_reason != "all_failed"
        )
        job_id = next(unfinished, None) or add_job(
            connection, "search", name, plan, key=key, settings=settings
        )
        job = find_job(connection, job_id, lock=True)
        claim = Claim(db, connection, job, n_trials=plan.n_trials, time_budget=plan.time_budget)
    return replace(plan, seed=job.plan["seed"]), claim
