"""Finding a stored study by its name, or starting it."""

import ast
import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import sqlalchemy as sa

from tuner.engine.dimensions import Categorical
from tuner.engine.earlier import EarlierStudy
from tuner.engine.plan import MOST_TRIALS, Penalty, Plan, Repair
from tuner.engine.settings import SwarmRules
from tuner.engine.space import Space
from tuner.engine.values import Json, plain
from tuner.errors import ConflictError, InputError, NotFoundError
from tuner.store.database import Database
from tuner.store.earlier import read_kept
from tuner.store.records import NewJob, StoredJob
from tuner.store.rows import (
    add_job,
    find_job,
    find_jobs,
    hand_over,
    kept_by,
    lookup_key,
    storable_id,
)
from tuner.store.schema import jobs, trials
from tuner.store.storage import SqlStorage
from tuner.utils.access import Person

_MUST_MATCH = "space", "direction", "seed", "swarm", "max_steps"
_MOST_LISTED = 12


def kept_by_study(db: Database, name: str) -> list[EarlierStudy] | None:
    """Return what the study of this name keeps of earlier ones, or None if there is no such one."""
    with db.read() as connection:
        found = find_jobs(connection, jobs.c.key == lookup_key("study", name))
        return kept_by(connection, found[0].id) if found else None


def open_study(
    db: Database, name: str | None, plan: Plan, unset: set[str]
) -> tuple[Plan, SqlStorage, StoredJob]:
    """Find or start the stored study behind a `Study`. One without a name is always new."""
    settings = {"is_constrained": bool(plan.repair or plan.penalty)}
    study = NewJob("study", name or "study", plan, settings | _python_choices(plan.space))
    with db.exclusive() as connection:
        if name:
            plan, job_id = _find_or_add(connection, study, unset)
        else:
            job_id = add_job(connection, study)
        job = find_job(connection, job_id)
    return plan, _storage(db, job, plan), job


def load_study(
    db: Database, name: str | int, repair: Repair | None, penalty: Penalty | None
) -> tuple[Plan, SqlStorage]:
    """Open a study with its stored plan, by its name or its id."""
    with db.read() as connection:
        is_study = jobs.c.kind == "study"
        is_meant = jobs.c.id == storable_id(name) if isinstance(name, int) else jobs.c.name == name
        found = find_jobs(connection, is_study, is_meant, limit=_MOST_LISTED)
        if not found:
            latest = find_jobs(connection, is_study, limit=_MOST_LISTED)
            known = ", ".join(dict.fromkeys(repr(each.name) for each in latest)) or "none"
            raise NotFoundError(f"There is no study {name!r}. The latest are: {known}.")
    if len(found) > 1:
        listed = ", ".join(str(each.id) for each in found)
        raise InputError(f"The studies {listed} are all named {name!r}. Give the id of one.")
    [job] = found
    plan = replace(job.read_plan(), repair=repair, penalty=penalty, earlier=read_kept(db, job.id))
    storage = _storage(db, job, plan)
    for index, source in job.settings.get("python_choices", {}).items():
        axis = plan.space.axes[int(index)]
        assert isinstance(axis.dimension, Categorical)
        if source is None:
            storage.refusal = (
                f"The choices of {axis.name!r} are Python objects, and only their names are "
                "stored. To run more trials, pass the space to Study again."
            )
        else:
            axis.dimension = replace(axis.dimension, choices=ast.literal_eval(source))
    return plan, storage


def join_study(db: Database, study: NewJob, unset: set[str], person: Person) -> int:
    """Return the id of a server's study with this name, and start it if there is none."""
    with db.exclusive() as connection:
        for job in find_jobs(connection, jobs.c.key == lookup_key("study", study.name)):
            person.check_may_change(f"The study {study.name!r}", job.started_by)
        return _find_or_add(connection, study, unset)[1]


def _storage(db: Database, job: StoredJob, plan: Plan) -> SqlStorage:
    storage = SqlStorage(db, job.id)
    if job.settings.get("is_constrained") and not (plan.repair or plan.penalty):
        storage.refusal = f"Study {job.name!r} has constraints. Pass its repair or penalty again."
    return storage


def _python_choices(space: Space) -> Json:
    """Record the choices that JSON would change, such as tuples, as Python literals.

    An axis whose choices have no literal gets None.
    """
    literals: dict[str, str | None] = {}
    for index, axis in enumerate(space.axes):
        choices = axis.dimension.choices if isinstance(axis.dimension, Categorical) else []
        choices = [each.tolist() if isinstance(each, np.generic) else each for each in choices]
        if repr(choices) != repr(plain(choices)):
            literals[str(index)] = None
            with suppress(ValueError, SyntaxError):
                literals[str(index)] = repr(ast.literal_eval(repr(choices)))
    return {"python_choices": literals} if literals else {}


def _find_or_add(connection: sa.Connection, study: NewJob, unset: set[str]) -> tuple[Plan, int]:
    """Return the plan and the id of the study with this name, and add it if there is none.

    The parts of the plan that are named in `unset` follow the stored study.
    """
    name, plan, key = study.name, study.plan, lookup_key("study", study.name)
    if not (found := find_jobs(connection, jobs.c.key == key)):
        return plan, add_job(connection, study, key=key)
    job, given = find_job(connection, found[0].id, lock=True), plan.to_json()
    for part in [part for part in _MUST_MATCH if part in given and part not in unset]:
        # As text, because True == 1 and the order of the parameters matters.
        if json.dumps(given[part]) != (stored := json.dumps(job.plan.get(part))):
            raise ConflictError(
                f"The stored study {name!r} has another {part}: {stored}. "
                "Pass the same to resume it, or choose a new name."
            )
    resumed = replace(
        plan,
        seed=job.plan["seed"],
        swarm=SwarmRules(**job.plan["swarm"]),
        max_steps=job.plan.get("max_steps"),
        earlier=kept_by(connection, job.id),
    )
    # A budget that is not given stays, so that a process may just look at a study or join it.
    n_trials = plan.n_trials and min(plan.n_trials + _added(connection, job.id), MOST_TRIALS)
    budgets = {"n_trials": n_trials, "time_budget": plan.time_budget}
    changed = {
        name: value for name, value in budgets.items() if value not in (None, getattr(job, name))
    }
    if changed:
        hand_over(connection, job, "running", **changed)
    return resumed, job.id


def _added(connection: sa.Connection, job_id: int) -> int:
    """Count the results that came from elsewhere, which have no lease since nobody asked."""
    counted = sa.select(sa.func.count()).select_from(trials)
    return connection.scalar(counted.filter_by(job_id=job_id, lease_until=None)) or 0
