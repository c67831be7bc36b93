"""What the REST API returns and `--json` prints."""

from datetime import UTC, datetime
from typing import Any, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from tuner.engine.plan import Direction, StopReason
from tuner.engine.trial import Trial, TrialStatus, state_of
from tuner.errors import ConflictError
from tuner.models.verdict import Verdict
from tuner.rounding import digits_to_tell_apart
from tuner.store import files
from tuner.store.claims import is_abandoned
from tuner.store.database import Database
from tuner.store.jobs import JobKind, JobStatus, find_job, find_jobs
from tuner.store.schema import LARGEST_ID, jobs, trials
from tuner.store.trials import changed_trials, find_trials, particle_steps
from tuner.tables.description import TableDescription

Item = TypeVar("Item")

FINISH_CODES = ("final_subsample", "verdict_failed")
"""Warnings that hold for one ending of a job, and are replaced at the next."""

STOPS = {
    "n_trials": "the trial budget was used up",
    "time_budget": "the time budget was used up",
    "exhausted": "every setting in the space was tried",
    "target_score": "the target score was reached",
    "patience": "the best score stopped improving",
    "min_spread": "the swarm converged",
}


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: int | None = Field(default=None, description="Pass it as `after`. Null on the last page.")


class DatasetView(TableDescription):
    id: int
    created_at: datetime


class TrialView(BaseModel):
    number: int
    particle: int
    status: TrialStatus
    params: dict[str, Any]
    score: float | None = Field(description="Only a complete trial has one.")
    folds: list[int] = Field(description="The folds that counted, from 0 and in rising order.")
    fold_scores: list[float] = Field(description="The score on each of those folds.")
    seconds: float | None
    elapsed: float | None = Field(description="How long the run had been going when it ended.")
    error: str | None
    violation: float = Field(description="How far it breaks a Python study's constraints.")
    position: list[float]
    velocity: list[float]
    cursor: int | None = Field(
        default=None, description="Pass it as `after` to get what happened since."
    )

    @property
    def state(self) -> str:
        return state_of(self.status, self.violation)

    @classmethod
    def of(cls, trial: Trial, cursor: int | None = None) -> "TrialView":
        return cls(**vars(trial), cursor=cursor)


class ParticleView(BaseModel):
    particle: int
    position: list[float]
    velocity: list[float]
    trials: list[int] = Field(description="The numbers of its steps.")
    best: TrialView | None


class JobWarning(BaseModel):
    code: str
    message: str
    columns: list[str] = []


class FamilyBest(BaseModel):
    model: str
    trials: int
    trial: int = Field(description="The number of its best.")
    score: float | None
    is_estimate: bool = Field(description="That trial was pruned, so its score is estimated.")


class JobView(BaseModel):
    id: int
    name: str
    kind: JobKind
    status: JobStatus
    interrupted: bool = Field(description="It is marked as running, but its process is gone.")
    created_at: datetime
    dataset: int | None
    target: str | None = None
    task: str | None = None
    task_reason: str | None = Field(default=None, description="Why it is that task.")
    model: str | None = None
    metric: str | None = None
    features: list[str] | None = None
    validation: str | None = Field(default=None, description="How the folds are made.")
    direction: Direction
    seed: int
    space: Any
    swarm: dict[str, Any]
    n_trials: int | None
    time_budget: float | None
    trials_done: int
    seconds: float
    best: TrialView | None
    stop_reason: StopReason | None
    error: str | None
    warnings: list[JobWarning]
    verdict: Verdict | None
    model_trial: int | None = Field(
        description="The stored model's trial. It lags behind `best` while a job is extended."
    )
    model_rows: int | None = Field(default=None, description="How many it was fitted on.")
    threshold: float | None = Field(
        default=None, description="A row is of `positive_class` from this probability on."
    )
    positive_class: Any = None
    class_weights: dict[str, float] | None = Field(
        default=None, description="A row is of the class with the largest probability times weight."
    )
    families: list[FamilyBest] = Field(default=[], description="With model auto, best first.")
    records: SkipJsonSchema[list[tuple[int, float]]] = Field(default=[], exclude=True)

    @property
    def digits(self) -> int:
        """How many tell its best score from those that it overtook."""
        scores = [*(score for _, score in self.records), *(each.score for each in self.families)]
        return digits_to_tell_apart(scores, self.direction)

    @property
    def can_finish(self) -> bool:
        """Whether finishing it where it stands would give a newer or better-founded model."""
        if self.kind != "table" or self.best is None or self.state in ("queued", "running"):
            return False
        is_short = any(warning.code in FINISH_CODES for warning in self.warnings)
        return is_short or self.model_trial != self.best.number

    @property
    def labelling(self) -> str | None:
        if self.threshold is not None:
            return (
                f"A row is labelled {self.positive_class!r} if that has a probability of "
                f"{self.threshold:g} or more."
            )
        if not self.class_weights or set(self.class_weights.values()) == {1}:
            return None
        weights = ", ".join(f"{label} {weight:g}" for label, weight in self.class_weights.items())
        return f"A row gets the class whose probability times its weight is largest: {weights}."

    @property
    def state(self) -> str:
        return "interrupted" if self.interrupted else self.status

    @property
    def model_notes(self) -> list[str]:
        if self.best is None or self.model_trial in (None, self.best.number):
            return []
        note = (
            f"The model and its verdict are those of trial {self.model_trial}, from before the job "
            "was extended."
        )
        if self.status == "succeeded":
            note += " The limits on time or memory allowed no new model from as many rows."
        return [note]

    @property
    def share_done(self) -> float | None:
        budgets = [(self.trials_done, self.n_trials), (self.seconds, self.time_budget)]
        return max((spent / budget for spent, budget in budgets if budget), default=None)

    @property
    def setup(self) -> str:
        if self.kind != "table":
            aim = f"{self.direction} {self.metric or 'a score'}"
            return f"{self.kind.capitalize()} to {aim}, seed {self.seed}"
        why = f" (because {self.task_reason})" if self.task_reason else ""
        return (
            f"{(self.task or '').capitalize()} of {self.target!r}{why} with model {self.model}, "
            f"scored by {self.metric} on {self.validation}, seed {self.seed}"
        )


def _page(items: list[Any], limit: int | None, cursor: str) -> Page[Any]:
    """`items` has one more than `limit` if there is another page."""
    if limit is None or len(items) <= limit:
        return Page(items=items)
    return Page(items=items[:limit], next=getattr(items[limit - 1], cursor))


def _dataset(row: files.Row) -> DatasetView:
    created_at = datetime.fromtimestamp(row.created_at, UTC)
    return DatasetView(id=row.id, name=row.name, created_at=created_at, **row.description)


def dataset_view(db: Database, dataset_id: int) -> DatasetView:
    with db.read() as connection:
        return _dataset(files.find_dataset(connection, dataset_id))


def dataset_page(db: Database, after: int | None, limit: int) -> Page[DatasetView]:
    return _page([_dataset(row) for row in files.list_datasets(db, after, limit + 1)], limit, "id")


def job_views(connection: sa.Connection, rows: list[files.Row]) -> list[JobView]:
    keys = [(job.id, job.best_number) for job in rows if job.best_number is not None]
    bests = {
        job_id: TrialView.of(trial, cursor)
        for (job_id, _), (cursor, trial) in find_trials(connection, keys).items()
    }
    return [
        JobView.model_validate(
            {
                **job.settings,
                **job.plan,
                **job._asdict(),
                **(job.summary or {"model_trial": None}),
                "dataset": job.dataset_id,
                "interrupted": is_abandoned(job),
                "best": bests.get(job.id),
            }
        )
        for job in rows
    ]


def job_view(db: Database, job_id: int) -> JobView:
    with db.read() as connection:
        return job_views(connection, [find_job(connection, job_id)])[0]


def job_page(db: Database, after: int | None = None, limit: int | None = None) -> Page[JobView]:
    """Newest first."""
    older = jobs.c.id < min(after or LARGEST_ID, LARGEST_ID)
    with db.read() as connection:
        rows = find_jobs(connection, older, limit=limit and limit + 1)
        return _page(job_views(connection, rows), limit, "id")


def trial_page(
    db: Database,
    job_id: int,
    after: int | None = None,
    limit: int | None = None,
    particle: int | None = None,
) -> Page[TrialView]:
    """In the order of their last change, so that a follower misses no result."""
    only = [] if particle is None else [trials.c.particle == particle]
    with db.read() as connection:
        find_job(connection, job_id)
        found = changed_trials(connection, job_id, after or 0, *only, limit=limit and limit + 1)
    return _page([TrialView.of(trial, cursor) for cursor, trial in found], limit, "cursor")


def particle_page(db: Database, job_id: int, after: int | None, limit: int) -> Page[ParticleView]:
    first = 0 if after is None else after + 1
    with db.read() as connection:
        better = max if find_job(connection, job_id).plan["direction"] == "maximize" else min
        steps = particle_steps(connection, job_id, first, first + limit)
        ends = {}
        for particle, scores in steps.items():
            scored = {number: score for number, score in scores.items() if score is not None}
            ends[particle] = max(scores), better(scored, key=scored.__getitem__, default=None)
        keys = [(job_id, number) for pair in ends.values() for number in pair if number is not None]
        found = {
            number: TrialView.of(trial, cursor)
            for (_, number), (cursor, trial) in find_trials(connection, keys).items()
        }
    items = [
        ParticleView(
            particle=particle,
            position=found[last].position,
            velocity=found[last].velocity,
            trials=list(steps[particle]),
            best=None if best is None else found[best],
        )
        for particle, (last, best) in sorted(ends.items())
    ]
    return _page(items, limit, "particle")


def model_file(db: Database, job_id: int) -> bytes:
    job = job_view(db, job_id)
    if job.kind != "table":
        raise ConflictError(f"Job {job_id} is a {job.kind}, and only a table's job has a model.")
    if not (content := files.read_model(db, job_id)):
        raise ConflictError(f"Job {job_id} has no model yet: its status is {job.status}.")
    return content
