"""Finding a stored `Study` by its name, or starting it."""

import json
import os
from dataclasses import replace

from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmRules
from tuner.errors import ConflictError, InputError
from tuner.store.database import Database
from tuner.store.jobs import add_job, find_job, find_jobs, hand_over, key_of
from tuner.store.schema import jobs
from tuner.store.trials import StoredLedger


def open_study(
    target: str | os.PathLike[str], name: str | None, plan: Plan, unset: set[str]
) -> tuple[Plan, StoredLedger]:
    """The parts of the plan that are named in `unset` follow the stored study, if there is one."""
    if name is not None and not (isinstance(name, str) and name):
        raise InputError(f"name must be text, not {name!r}.")
    db, key = Database(target), name and key_of("study", name)
    with db.exclusive() as connection:
        found = find_jobs(connection, jobs.c.key == key) if key else []
        if not found:
            job_id = add_job(connection, "study", name or "study", plan, key=key)
            return plan, StoredLedger(db, job_id)
        job = find_job(connection, found[0].id, lock=True)
        for part, given in plan.to_json().items():
            # As text, because True == 1 and the order of the parameters matters.
            if part not in unset and json.dumps(given) != json.dumps(job.plan[part]):
                raise ConflictError(
                    f"The stored study {name!r} has another {part}: {json.dumps(job.plan[part])}. "
                    "Pass the same to resume it, or choose a new name."
                )
        budgets = {"n_trials": plan.n_trials, "time_budget": plan.time_budget}
        if job.status == "cancelled" or any(job._mapping[k] != v for k, v in budgets.items()):
            hand_over(connection, job, "running", **budgets)
    resumed = replace(plan, seed=job.plan["seed"], swarm=SwarmRules(**job.plan["swarm"]))
    return resumed, StoredLedger(db, job.id)
