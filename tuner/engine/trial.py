"""A trial: one step of one particle, and what came of it."""

from dataclasses import dataclass, field
from typing import Any, Literal

TrialStatus = Literal["running", "complete", "pruned", "failed"]


@dataclass(frozen=True)
class Outcome:
    """How a trial ended."""

    status: TrialStatus
    score: float | None = None
    folds: list[int] = field(default_factory=list)
    fold_scores: list[float] = field(default_factory=list)
    seconds: float | None = None
    error: str | None = None
    details: dict[str, Any] | None = None


@dataclass(frozen=True)
class Trial:
    """One parameter set. Telling its result makes a new record; this one never changes."""

    number: int
    """Counts from 0, in the order of asking."""
    particle: int
    params: dict[str, Any]
    """The active parameters only."""
    position: list[float] = field(repr=False)
    """Where the particle went, in the unit cube, before any rounding."""
    velocity: list[float] = field(repr=False)
    violation: float = field(default=0.0, repr=False)
    """How far it breaks the study's constraints. Above zero, it cannot be the best."""
    status: TrialStatus = "running"
    score: float | None = None
    """Only a complete trial has a score."""
    folds: list[int] = field(default_factory=list, repr=False)
    """The folds that counted, in rising order. Only a complete trial has them all."""
    fold_scores: list[float] = field(default_factory=list, repr=False)
    """The score on each of those folds."""
    error: str | None = None
    seconds: float | None = field(default=None, repr=False, compare=False)
    """How long it took to evaluate."""
    elapsed: float | None = field(default=None, repr=False, compare=False)
    """How long the run had been going when it ended."""
    details: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    """What else the evaluation measured, such as fit times and further metrics."""

    @property
    def state(self) -> str:
        return state_of(self.status, self.violation)


def state_of(status: TrialStatus, violation: float) -> str:
    """The status as tables show it, where a score that cannot win must not look like others."""
    return "infeasible" if status == "complete" and violation else status
