"""Storing the jobs that come to the service, within its limits and each only once."""

import json
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmSettings
from tuner.engine.space import Space
from tuner.errors import ConflictError, InputError, blaming
from tuner.jobs.create import TableFile, draft_job, swarm_warnings
from tuner.jobs.limits import Limits
from tuner.jobs.settings import StudySettings, TuneRequest
from tuner.store import files
from tuner.store.database import Database
from tuner.store.jobs import add_job, find_jobs, key_of
from tuner.store.schema import jobs
from tuner.store.studies import find_or_add_study
from tuner.study import random_seed


def submit(
    db: Database, request: TuneRequest | StudySettings, limits: Limits, retry_key: str | None = None
) -> int:
    """A request that comes again with the same `retry_key` gets the job that it got before."""
    key = retry_key and key_of("request", retry_key)
    digest = key_of("body", json.dumps(request.model_dump(), sort_keys=True))

    def earlier(connection: sa.Connection) -> int | None:
        for job in find_jobs(connection, jobs.c.key == key) if key else []:
            if job.settings["digest"] != digest:
                raise ConflictError("This Idempotency-Key was used for a different request.")
            return int(job.id)
        return None

    with db.read() as connection:
        if job_id := earlier(connection):
            return job_id
        if isinstance(request, TuneRequest):
            check_room(connection, limits)
    with blaming("n_trials"):
        limits.check("trials", request.n_trials)
    add = (
        _table_job(db, request, limits)
        if isinstance(request, TuneRequest)
        else _study(request, limits)
    )
    with db.exclusive() as connection:
        return earlier(connection) or add(connection, key, {"digest": digest})


Add = Callable[[sa.Connection, str | None, dict[str, Any]], int]


def check_room(connection: sa.Connection, limits: Limits) -> None:
    waiting = connection.scalar(sa.select(sa.func.count()).where(jobs.c.status == "queued"))
    limits.check("queued_jobs", (waiting or 0) + 1)


def _table_job(db: Database, request: TuneRequest, limits: Limits) -> Add:
    limits.check("fit_seconds", request.trial_timeout)
    draft = draft_job(TableFile.stored(db, request.dataset), request)
    limits.check_plan(draft["plan"])

    def add(connection: sa.Connection, key: str | None, settings: dict[str, Any]) -> int:
        check_room(connection, limits)
        files.find_dataset(connection, request.dataset, lock=True)
        draft["settings"] |= settings
        return add_job(
            connection,
            **draft,
            dataset_id=request.dataset,
            key=key,
            status="queued",
            is_submitted=True,
        )

    return add


def _study(request: StudySettings, limits: Limits) -> Add:
    if request.join and not request.name:
        raise InputError("join needs the study's name.")
    seed = random_seed() if request.seed is None else request.seed
    rules = SwarmSettings.of(request.swarm).rules()
    plan = Plan(
        Space(request.space),
        request.direction,
        seed,
        rules,
        request.n_trials,
        request.time_budget,
        warm_start=request.warm_start,
    )
    limits.check_plan(plan)

    def add(connection: sa.Connection, key: str | None, settings: dict[str, Any]) -> int:
        settings |= {"lease_seconds": request.lease_seconds}
        values: dict[str, Any] = {"settings": settings, "warnings": swarm_warnings(rules)}
        if not request.join:
            return add_job(connection, "study", request.name or "study", plan, key=key, **values)
        unset = {name for name in ("seed", "swarm") if getattr(request, name) is None}
        return find_or_add_study(connection, request.name, plan, unset, **values)[1]

    return add
