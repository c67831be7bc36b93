"""What the REST API returns and `--json` prints."""

from datetime import datetime
from typing import Generic, Self, TypeVar

from pydantic import BaseModel, Field

from tuner.engine.earlier import LearnedFrom
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import ConflictError
from tuner.store import files
from tuner.store.database import Database
from tuner.store.jobs import get_job, succeeded_jobs
from tuner.store.records import LARGEST_ID, NO_RESULT, JobKind, JobStatus, StoredJob
from tuner.store.releases import Release, published_names
from tuner.store.trials import get_trials, list_trials, particle_steps
from tuner.store.turns import queue_places
from tuner.swarm.diagnosis import Diagnosis, diagnose
from tuner.tuning.report import FINAL_CODES, Paragraph, Report, TrialView
from tuner.tuning.scores import Label
from tuner.utils.access import Role

Item = TypeVar("Item")

_MOST_REPEATS = 50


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
    test_dataset: int | None = None
    space: Json | list[Json]
    swarm: Json
    max_steps: int | None = None
    learned_from: list[LearnedFrom] = Field(
        default=[], description="The earlier studies that it learns from, and its trust in each."
    )
    could_learn_from: list[int] = Field(
        default=[], description="Jobs with the same parameters that had a result when it began."
    )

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
        """Whether the job has used its budget, and could go on with a larger one."""
        is_spent = self.stop_reason in ("n_trials", "time_budget", "default_budget", "settled")
        return self.status == "succeeded" and is_spent and self.kind != "search"

    @property
    def state(self) -> str:
        return "interrupted" if self.interrupted else self.status

    @property
    def model_notes(self) -> list[str]:
        """A note if the stored model is not from the best trial."""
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
        learned = [Paragraph(self._earlier_studies)] if self.learned_from else []
        return [Paragraph(heading, "heading"), first, *error, *rest, *learned]

    @property
    def _earlier_studies(self) -> str:
        trusted = [
            each.name + ("" if each.trust is None else f" (trust {each.trust:.2f})")
            for each in self.learned_from
        ]
        return f"Learned from {', '.join(trusted)}."


class Predictions(BaseModel):
    """A model's predictions, in the order of the rows."""

    predictions: list[Label]
    low: list[float] | None = Field(default=None, description="With `interval`, its lower ends.")
    high: list[float] | None = None
    classes: list[Label] | None = None
    probabilities: list[list[float]] | None = Field(default=None, description="One for each class.")
    threshold: float | None = Field(
        default=None, description="A row is of `positive_class` from this probability on."
    )
    positive_class: Label | None = None
    columns: list[str] | None = Field(default=None, description="With `explain`, the model's.")
    shares: list[list[float]] | None = Field(default=None, description="One for each column.")
    base: list[float] | None = Field(
        default=None, description="With a row's `shares`, it sums to its prediction or probability."
    )
    notes: list[str] = Field(
        description="What was passed over or guessed, and columns that are empty, new or moved."
    )


class ReleaseView(BaseModel):
    id: int = Field(description="No other release, of any name, ever has it.")
    job: int
    published_by: str | None
    published_at: datetime
    withdrawn_at: datetime | None = Field(
        description="When it was rolled back or its job was deleted. The name cannot return to it."
    )


class ModelView(BaseModel):
    name: str
    release: int = Field(description="The id of the release that the name stands for.")
    job: int = Field(description="The job whose model the name stands for.")
    owner: str | None = Field(description="Whoever first published under the name.")
    history: list[ReleaseView] = Field(description="Newest first.")

    @classmethod
    def of(cls, history: list[Release]) -> Self:
        """Describe a name from its releases, which are given oldest first."""
        views = [
            ReleaseView.model_validate(vars(each) | {"job": each.job_id}) for each in history[::-1]
        ]
        first, current = history[0], next(view for view in views if view.withdrawn_at is None)
        return cls(
            name=first.name,
            release=current.id,
            job=current.job,
            owner=first.published_by,
            history=views,
        )

    @property
    def standing(self) -> list[ReleaseView]:
        """The current release, followed by those that the name can go back to."""
        return [release for release in self.history if release.withdrawn_at is None]


class KeyView(BaseModel):
    name: str
    role: Role
    created_at: datetime


class NewKeyView(KeyView):
    token: str = Field(description="It is not stored, so it is shown only this once.")


def job_views(db: Database, jobs: list[StoredJob]) -> list[JobView]:
    """Describe jobs with a fixed number of queries, however many they are."""
    keys = [(job.id, job.best_number) for job in jobs if job.best_number is not None]
    bests = {
        job_id: TrialView.of(best.trial, best.revision)
        for (job_id, _), best in get_trials(db, keys).items()
    }
    blends = _blends(db, jobs)
    waiting = queue_places(db) if any(job.status == "queued" for job in jobs) else {}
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
                "test_dataset": job.test_dataset_id,
                "interrupted": job.is_abandoned,
                "best": bests.get(job.id),
                "place": waiting.get(job.id) if job.status == "queued" else None,
                "published_as": names.get(job.id, []),
            }
        )
        for job in jobs
    ]


def _blends(db: Database, jobs: list[StoredJob]) -> dict[int, list[Json]]:
    """Return each job's blend, filling in the settings that earlier releases did not store."""
    blends = {job.id: (job.summary or {}).get("blend", []) for job in jobs}
    lacking = {(job, m["trial"]): m for job in blends for m in blends[job] if "params" not in m}
    for key, stored in get_trials(db, list(lacking)).items():
        lacking[key]["params"] = stored.trial.params
    return blends


def job_view(db: Database, job_id: int) -> JobView:
    return job_views(db, [get_job(db, job_id)])[0]


def particle_views(
    db: Database, job_id: int, after: int | None, limit: int | None
) -> list[ParticleView]:
    """Describe at most `limit` particles, starting with the one that follows `after`."""
    objectives, first = job_view(db, job_id).objectives, 0 if after is None else after + 1
    steps = particle_steps(db, job_id, first, first + limit - 1 if limit else LARGEST_ID)
    ends = {particle: (trials[-1], objectives.best(trials)) for particle, trials in steps.items()}
    keys = [(job_id, trial.number) for pair in ends.values() for trial in pair if trial]
    found = {
        number: TrialView.of(stored.trial, stored.revision)
        for (_, number), stored in get_trials(db, keys).items()
    }
    return [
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


def model_file(db: Database, job_id: int) -> bytes:
    """Return a job's model as the bytes of a joblib file, or raise `ConflictError`."""
    job = job_view(db, job_id)
    if job.kind != "table":
        raise ConflictError(f"Job {job_id} is a {job.kind}, and only a table's job has a model.")
    if not (content := files.read_model(db, job_id)):
        raise ConflictError(f"Job {job_id} has no model yet: its status is {job.status}.")
    return content


def job_diagnosis(db: Database, job_id: int, trials: list[Trial] | None = None) -> Diagnosis:
    """Diagnose a stored job's search. A caller that has its trials already can pass them."""
    job = get_job(db, job_id)
    if trials is None:
        trials = [stored.trial for stored in list_trials(db, job_id)]
    in_order = sorted(trials, key=lambda trial: trial.number)
    diagnosis = diagnose(job.read_plan(), in_order, _repeats(db, job))
    if job.status in ("queued", "running"):  # of course it is still improving
        findings = [found for found in diagnosis.findings if found.code != "still_improving"]
        return Diagnosis(diagnosis.rounds, findings)
    return diagnosis


def _repeats(db: Database, job: StoredJob) -> list[float]:
    """Return the best scores of the jobs on the same table that differ only in their seed."""

    def without_seed(each: StoredJob) -> object:
        # Jobs from earlier releases have a digest of their request among their settings.
        apart = {"seed": None, "name": None, "digest": None, "priority": None}
        return each.plan | apart, each.settings | apart, each.n_trials, each.finish_reason

    others = succeeded_jobs(db, job.dataset_id, _MOST_REPEATS) if job.dataset_id else []
    by_seed = {
        each.plan["seed"]: each.best_score
        for each in others
        if without_seed(each) == without_seed(job)
    }
    return [
        score for seed, score in by_seed.items() if seed != job.plan["seed"] and score is not None
    ]
