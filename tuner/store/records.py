"""What goes into the store and comes out of it."""

from dataclasses import dataclass, field
from typing import Literal

from tuner.engine.plan import Plan, StopReason
from tuner.engine.values import Json
from tuner.store.owners import is_gone

JobKind = Literal["table", "study", "search"]
JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

LARGEST_ID = 2**31 - 1
"""The largest id of a job or dataset, or number of a trial. Postgres holds them in 32 bits."""
NO_RESULT = {"all_failed": "Every trial failed.", "infeasible": "No trial met the constraints."}
"""The stop reasons that fail a job, each with the job's error."""


@dataclass(frozen=True)
class NewDataset:
    name: str
    content: bytes
    reading: Json
    description: Json
    uploaded_by: str | None = None


@dataclass(frozen=True)
class StoredDataset:
    id: int
    name: str
    fingerprint: str
    is_uploaded: bool
    reading: Json
    description: Json
    uploaded_by: str | None
    created_at: float


@dataclass(frozen=True)
class NewJob:
    kind: JobKind
    name: str
    plan: Plan
    settings: Json = field(default_factory=dict)
    warnings: list[Json] = field(default_factory=list)
    split: bytes = b""
    started_by: str | None = None
    priority: int = 0
    test_dataset_id: int | None = None


@dataclass(frozen=True)
class JobFilter:
    """The conditions on a list of jobs. One that is None matches every job."""

    status: JobStatus | None = None
    started_by: str | None = None
    dataset: int | None = None
    name: str | None = None
    """A part of the name, whatever its case, accents and spaces."""


@dataclass(frozen=True)
class StoredJob:
    """A job's row. `schema.jobs` says what the columns mean."""

    id: int
    kind: JobKind
    name: str
    key: str | None
    status: JobStatus
    is_submitted: bool
    owner: str | None
    lease_until: float | None
    crashes: int
    dataset_id: int | None
    test_dataset_id: int | None
    settings: Json
    plan: Json
    n_trials: int | None
    time_budget: float | None
    revision: int
    trials_done: int
    best_number: int | None
    best_score: float | None
    records: list[tuple[int, float]]
    seconds: float
    stop_reason: StopReason | None
    error: str | None
    warnings: list[Json]
    verdict: Json | None
    summary: Json | None
    finish_reason: StopReason | None
    started_by: str | None
    priority: int
    turn_at: float | None
    model_version: int
    learned_from: list[Json]
    created_at: float
    now: float
    """The database's clock when the row was read."""

    def read_plan(self) -> Plan:
        return Plan.from_json(self.plan, self.n_trials, self.time_budget)

    @property
    def is_abandoned(self) -> bool:
        """Whether it is marked as running although its owner is gone."""
        return is_lapsed(self.owner, self.lease_until, self.now)


def is_lapsed(owner: str | None, lease_until: float | None, now: float) -> bool:
    """Return whether a lease has run out, or its owner is known to have ended."""
    return owner is not None and ((lease_until or 0) < now or is_gone(owner))
