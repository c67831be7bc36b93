"""What the REST API returns and `--json` prints."""

from collections.abc import Callable
from datetime import datetime
from typing import Generic, TypeVar

from pydantic import BaseModel, Field

from tuner.engine.front import Front
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial, TrialStatus
from tuner.engine.values import Json
from tuner.errors import ConflictError, NotFoundError
from tuner.store import files
from tuner.store.database import Database
from tuner.store.jobs import get_job, list_jobs
from tuner.store.records import NO_RESULT, JobFilter, JobKind, JobStatus, StoredJob
from tuner.store.releases import published_names
from tuner.store.trials import get_trials, list_trials, particle_steps
from tuner.store.turns import places
from tuner.tuning.report import FINAL_CODES, Paragraph, Report, TrialView

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: int | None = Field(default=None, description="Pass it as `after`. Null on the last page.")


class ParticleView(BaseModel):
    particle: int
    position: list[float]
    velocity: list[float]
    trials: list[int] = Field(description="The numbers of its steps.")
    best: TrialView | None


class JobView(Report):
    id: int
    name: str
    kind: JobKind
    status: JobStatus
    interrupted: bool = Field(description="It is marked as running, but its process is gone.")
    error: str | None
    created_at: datetime
    started_by: str | None = Field(description="The name of the key.")
    priority: int
    place: int | None = Field(description="In the queue, from 1, while it waits there.")
    published_as: list[str] = Field(description="The names that stand for a model of its.")
    dataset: int | None
    space: Json | list[Json]
    swarm: Json
    max_steps: int | None = None

    @property
    def can_finish(self) -> bool:
        """Whether finishing it where it stands would give a newer or better-founded model."""
        if self.kind != "table" or self.best is None or self.state in ("queued", "running"):
            return False
        is_short = any(warning.code in FINAL_CODES for warning in self.warnings)
        return is_short or self.model_trial != self.best.number

    @property
    def can_resume(self) -> bool:
        """Whether it has budget left to go on with."""
        if self.stop_reason == "finished_early":
            return True
        is_stopped = self.state in ("interrupted", "cancelled", "failed")
        return is_stopped and self.kind != "search" and self.stop_reason not in NO_RESULT

    @property
    def can_extend(self) -> bool:
        is_spent = self.status == "succeeded" and self.stop_reason in ("n_trials", "time_budget")
        return is_spent and self.kind != "search"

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
            objectives = self.objectives
            aim = objectives if objectives.names else f"{self.direction} {self.metric or 'a score'}"
            return f"{self.kind.capitalize()} to {aim}, seed {self.seed}"
        return super().setup

    def paragraphs(self) -> list[Paragraph]:
        facts = [
            self.state,
            self.place and f"place {self.place} in the queue",
            self.started_by and f"started by {self.started_by}",
            self.published_as and f"published as {', '.join(self.published_as)}",
        ]
        heading = f"Job {self.id}, {self.name}: {'; '.join(str(fact) for fact in facts if fact)}"
        first, *rest = super().paragraphs()
        error = [Paragraph(self.error, "error")] if self.error else []
        return [Paragraph(heading, "heading"), first, *error, *rest]


def page_of(
    items: list[Item], limit: int | None, cursor: Callable[[Item], int | None]
) -> Page[Item]:
    """`items` has one more than `limit` if there is another page."""
    if limit is None or len(items) <= limit:
        return Page(items=items)
    return Page(items=items[:limit], next=cursor(items[limit - 1]))


def job_views(db: Database, jobs: list[StoredJob]) -> list[JobView]:
    keys = [(job.id, job.best_number) for job in jobs if job.best_number is not None]
    bests = {
        job_id: TrialView.of(best.trial, best.revision)
        for (job_id, _), best in get_trials(db, keys).items()
    }
    blends = _blends(db, jobs)
    waiting = places(db) if any(job.status == "queued" for job in jobs) else {}
    names = published_names(db) if any(job.kind == "table" for job in jobs) else {}
    return [
        JobView.model_validate(
            {
                "metric": ", ".join(Objectives(job.plan["direction"]).names) or None,
                **job.settings,
                **job.plan,
                **vars(job),
                "threshold": None,
                **(job.summary or {}),
                "blend": blends[job.id],  # the settings have a switch of that name
                "dataset": job.dataset_id,
                "interrupted": job.is_abandoned,
                "best": bests.get(job.id),
                "place": waiting.get(job.id) if job.status == "queued" else None,
                "published_as": names.get(job.id, []),
            }
        )
        for job in jobs
    ]


def _blends(db: Database, jobs: list[StoredJob]) -> dict[int, list[Json]]:
    """Each job's members. Release d25412d stored them without their settings."""
    blends = {job.id: (job.summary or {}).get("blend", []) for job in jobs}
    lacking = {(job, m["trial"]): m for job in blends for m in blends[job] if "params" not in m}
    for key, stored in get_trials(db, list(lacking)).items():
        lacking[key]["params"] = stored.trial.params
    return blends


def job_view(db: Database, job_id: int) -> JobView:
    return job_views(db, [get_job(db, job_id)])[0]


def job_page(
    db: Database, wanted: JobFilter, after: int | None = None, limit: int | None = None
) -> Page[JobView]:
    """Newest first."""
    views = job_views(db, list_jobs(db, wanted, limit and limit + 1, after))
    return page_of(views, limit, lambda view: view.id)


def trial_page(
    db: Database,
    job_id: int,
    after: int | None = None,
    limit: int | None = None,
    particle: int | None = None,
    status: TrialStatus | None = None,
) -> Page[TrialView]:
    """In the order of their last change, so that a follower misses no result."""
    found = list_trials(
        db, job_id, after or 0, limit=limit and limit + 1, particle=particle, status=status
    )
    views = [TrialView.of(stored.trial, stored.revision) for stored in found]
    return page_of(views, limit, lambda view: view.cursor)


def trial_view(db: Database, job_id: int, number: int) -> TrialView:
    for stored in get_trials(db, [(job_id, number)]).values():
        return TrialView.of(stored.trial, stored.revision)
    raise NotFoundError(f"Job {job_id} has no trial {number}.")


def front(db: Database, job_id: int) -> list[Trial]:
    found = Front(job_view(db, job_id).objectives)
    for stored in list_trials(db, job_id, finished_only=True):
        found.add(stored.trial)
    return found.ranked()


def particle_page(db: Database, job_id: int, after: int | None, limit: int) -> Page[ParticleView]:
    objectives, first = job_view(db, job_id).objectives, 0 if after is None else after + 1
    steps = particle_steps(db, job_id, first, first + limit)
    ends = {particle: (trials[-1], objectives.best(trials)) for particle, trials in steps.items()}
    keys = [(job_id, trial.number) for pair in ends.values() for trial in pair if trial]
    found = {
        number: TrialView.of(stored.trial, stored.revision)
        for (_, number), stored in get_trials(db, keys).items()
    }
    views = [
        ParticleView(
            particle=particle,
            position=found[last.number].position,
            velocity=found[last.number].velocity,
            trials=[trial.number for trial in steps[particle]],
            best=found.get(best.number) if best else None,
        )
        for particle, (last, best) in sorted(ends.items())
        if last.number in found  # an open trial may have been dropped meanwhile
    ]
    return page_of(views, limit, lambda view: view.particle)


def model_file(db: Database, job_id: int) -> bytes:
    job = job_view(db, job_id)
    if job.kind != "table":
        raise ConflictError(f"Job {job_id} is a {job.kind}, and only a table's job has a model.")
    if not (content := files.read_model(db, job_id)):
        raise ConflictError(f"Job {job_id} has no model yet: its status is {job.status}.")
    return content
