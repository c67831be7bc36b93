"""Finding a stored study by its name, or starting it."""

import json
import os
from dataclasses import replace

import sqlalchemy as sa

from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmRules
from tuner.errors import ConflictError, InputError
from tuner.store.database import Database
from tuner.store.records import NewJob
from tuner.store.rows import add_job, find_job, find_jobs, hand_over, key_of
from tuner.store.schema import jobs
from tuner.store.storage import SqlStorage


def open_study(
    target: str | os.PathLike[str], name: str | None, plan: Plan, unset: set[str]
) -> tuple[Plan, SqlStorage]:
    """For a `Study`. One without a name is always new."""
    if name is not None and not (isinstance(name, str) and name):
        raise InputError(f"name must be text, not {name!r}.")
    db, is_constrained = Database(target), bool(plan.repair or plan.penalty)
    study = NewJob("study", name or "study", plan, {"is_constrained": is_constrained})
    with db.exclusive() as connection:
        if name:
            plan, job_id = _find_or_add(connection, study, unset)
        else:
            job_id = add_job(connection, study)
        was_constrained = find_job(connection, job_id).settings.get("is_constrained")
    storage = SqlStorage(db, job_id)
    if was_constrained and not is_constrained:
        storage.refusal = f"Study {name!r} has constraints. Pass its repair or penalty again."
    return plan, storage


def join_study(db: Database, study: NewJob, unset: set[str]) -> int:
    """For the service: the id of the study with this name, which is started if there is none."""
    with db.exclusive() as connection:
        return _find_or_add(connection, study, unset)[1]


def _find_or_add(connection: sa.Connection, study: NewJob, unset: set[str]) -> tuple[Plan, int]:
    """The parts of the plan that are named in `unset` follow the stored study, if there is one."""
    name, plan, key = study.name, study.plan, key_of("study", study.name)
    if not (found := find_jobs(connection, jobs.c.key == key)):
        return plan, add_job(connection, study, key=key)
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
        name: value for name, value in budgets.items() if value not in (None, getattr(job, name))
    }
    if changed:
        hand_over(connection, job, "running", **changed)
    return resumed, job.id
