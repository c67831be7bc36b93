"""Finding a stored study by its name, or starting it."""

import json
import os
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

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
    if name is not None and not (isinstance(name, str) and name):
        raise InputError(f"name must be text, not {name!r}.")
    db, settings = Database(target), {"is_constrained": bool(plan.repair or plan.penalty)}
    with db.exclusive() as connection:
        plan, job_id = find_or_add_study(connection, name, plan, unset, settings=settings)
        was_constrained = find_job(connection, job_id).settings.get("is_constrained")
    ledger = StoredLedger(db, job_id)
    if was_constrained and not settings["is_constrained"]:
        ledger.refusal = f"Study {name!r} has constraints. Pass its repair or penalty again."
    return plan, ledger


def find_or_add_study(
    connection: sa.Connection, name: str | None, plan: Plan, unset: set[str], **values: Any
) -> tuple[Plan, int]:
    """The parts of the plan that are named in `unset` follow the stored study, if there is one."""
    key = name and key_of("study", name)
    found = find_jobs(connection, jobs.c.key == key) if key else []
    if not found:
        return plan, add_job(connection, "study", name or "study", plan, key=key, **values)
    job, given = find_job(connection, found[0].id, lock=True), plan.to_json()
    for part in [part for part in ("space", "direction", "seed", "swarm") if part not in unset]:
        # As text, because True == 1 and the order of the parameters matters.
        if json.dumps(given[part]) != json.dumps(job.plan[part]):
            raise ConflictError(
                f"The stored study {name!r} has another {part}: {json.dumps(job.plan[part])}. "
                "Pass the same to resume it, or choose a new name."
            )
    resumed = replace(plan, seed=job.plan["seed"], swarm=SwarmRules(**job.plan["swarm"]))
    # A budget that is not given stays, so that a process may just look at a study or join it.
    budgets = {"n_trials": plan.n_trials, "time_budget": plan.time_budget}
    changed = {
        name: value for name, value in budgets.items() if value not in (None, job._mapping[name])
    }
    if changed:
        hand_over(connection, job, "running", **changed)
    return resumed, job.id
