"""The requests that start a job or a study, and storing what they ask for."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from pydantic import Field

from tuner.engine.earlier import MOST_EARLIER_STUDIES
from tuner.engine.objectives import Direction
from tuner.errors import InputError, blaming
from tuner.jobs.datasets import new_dataset, stored_file, stored_unread
from tuner.jobs.limits import Limits
from tuner.jobs.results import finished_job
from tuner.store.database import Database
from tuner.store.idempotency import KeyedRequest
from tuner.store.jobs import add_study, earlier_job, enqueue_new, queue_length
from tuner.store.leases import Lease, lease_new
from tuner.store.records import NewJob
from tuner.store.studies import join_study, kept_by_study
from tuner.study.earlier import learning_plan
from tuner.study.planning import make_plan
from tuner.tables.table import TableFile, read_grid
from tuner.tables.warnings import JobWarning
from tuner.tuning.finished import FinishedJob, recorded_settings
from tuner.tuning.prepare import swarm_warnings
from tuner.tuning.request import PreparedRequest, prepare_request
from tuner.tuning.settings import JobSettings, MaxSteps, Seconds, SpaceJson, TuneSettings
from tuner.utils.access import Person

DEFAULT_LEASE_SECONDS = 600.0


class StudySettings(JobSettings):
    """A study whose trials the caller evaluates."""

    space: SpaceJson
    direction: Direction | dict[str, Direction] = Field(
        default="maximize", description="An object names up to four objectives."
    )
    max_steps: MaxSteps = None
    learn_from: list[int | str] = Field(
        default=[],
        max_length=MOST_EARLIER_STUDIES,
        description="Earlier jobs to learn from, by their ids or names.",
    )
    lease_seconds: Seconds = Field(
        default=DEFAULT_LEASE_SECONDS,
        description="How long a trial may go untold and unrenewed before it is handed out again.",
    )
    join: bool = Field(default=False, description="Join the study of this name, if there is one.")


class TuneRequest(TuneSettings):
    """A job that tunes a model on an uploaded table. Without a budget it runs up to 60 trials."""

    dataset: int = Field(strict=False)
    test_dataset: int | None = Field(
        default=None, strict=False, description="A table of the verdict's rows, never fitted on."
    )


def submit(
    db: Database,
    request: TuneRequest | StudySettings,
    limits: Limits,
    person: Person,
    retry_key: str | None = None,
    warnings: Sequence[JobWarning] = (),
) -> int:
    """Store a job or a study, and return its id.

    A request that comes again with the same `retry_key` gets the job that it got before. A table's
    job gets the `warnings` before its own.
    """
    keyed = KeyedRequest(retry_key, "jobs", json.dumps(request.model_dump(), sort_keys=True))
    if job_id := earlier_job(db, keyed):
        return job_id
    with blaming("n_trials"):
        limits.check("trials", request.n_trials)
    if isinstance(request, TuneRequest):
        limits.check_room(queue_length(db) + 1)  # before the table is read, which is slow
        checked, _ = check_request(db, request)
        limits.check("fit_seconds", checked.settings.trial_timeout)
        job = new_job(checked)
        limits.check_plan(job.plan)
        all_warnings = [*(warning.model_dump() for warning in warnings), *job.warnings]
        job = replace(job, started_by=person.name, warnings=all_warnings)
        job = replace(job, test_dataset_id=request.test_dataset)
        return enqueue_new(db, keyed, job, request.dataset, limits.check_room)
    study = replace(_new_study(request), started_by=person.name)
    limits.check_plan(study.plan)
    if request.learn_from:
        kept = kept_by_study(db, study.name) if request.join else None
        study = replace(study, plan=learning_plan(study.plan, request.learn_from, db, kept))
    if not request.join:
        return add_study(db, keyed, study)
    given = {"seed": request.seed, "swarm": request.swarm}
    unset = {name for name, value in given.items() if value is None}
    return add_study(db, keyed, join_study(db, study, unset, person))


def check_request(db: Database, request: TuneRequest) -> tuple[PreparedRequest, FinishedJob | None]:
    """Prepare a job on an uploaded table, and return it with the job that it inherits from."""
    with blaming("from_job"):
        earlier = None if request.from_job is None else finished_job(db, request.from_job)
    with blaming("test_dataset"):
        test = None if request.test_dataset is None else stored_unread(db, request.test_dataset)
    return prepare_request(stored_file(db, request.dataset), request, earlier, test=test), earlier


def _new_study(request: StudySettings) -> NewJob:
    if request.join and not request.name:
        raise InputError("join needs the study's name.")
    plan = make_plan(**request.model_dump(exclude={"name", "join", "lease_seconds", "learn_from"}))
    settings = {"lease_seconds": request.lease_seconds}
    warnings = [warning.model_dump() for warning in swarm_warnings(plan)]
    return NewJob("study", request.name or "study", plan, settings, warnings)


def new_job(request: PreparedRequest) -> NewJob:
    file, settings, prepared = request.file, request.settings, request.prepared
    return NewJob(
        kind="table",
        name=settings.name or f"{PurePath(file.name).stem}: {prepared.setup.target}",
        plan=prepared.plan,
        settings=recorded_settings(settings, prepared.setup),
        warnings=[warning.model_dump() for warning in prepared.warnings],
        split=prepared.partition.to_bytes(),
        priority=settings.priority,
    )


def start_here(db: Database, request: PreparedRequest) -> Lease:
    """Store a job that this process will run, with its tables."""
    test = None
    if unread := request.test:  # the job has read the columns that it needs, in its own way
        header = read_grid(unread.source).header
        test = new_dataset(TableFile.read(unread.name, unread.source, unused=header))
    return lease_new(db, new_job(request), new_dataset(request.file), test)
