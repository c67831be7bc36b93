"""A trial: one step of one particle, and what came of it."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal, SupportsFloat

from tuner.engine.values import Json, Params
from tuner.errors import InputError, storable

TrialStatus = Literal["running", "complete", "pruned", "failed"]


@dataclass(frozen=True)
class Measurement:
    """One step of a trial, such as its score on one fold."""

    score: float
    seconds: float
    details: Json | None = None
    smooth: float | None = None
    """Where the score is a coarse count, a finer one in the same direction to search by."""
    output: object = None
    """For the loop's caller. It is not stored with the trial."""


@dataclass(frozen=True)
class Outcome:
    """How a trial ended."""

    status: TrialStatus
    score: float | None = None
    folds: list[int] = field(default_factory=list)
    fold_scores: list[float] = field(default_factory=list)
    seconds: float | None = None
    error: str | None = None
    details: Json | None = None

    @classmethod
    def told(cls, score: SupportsFloat | None, error: object) -> "Outcome":
        """From what a user has passed to `tell`."""
        if (score is None) == (error is None):
            raise InputError("Tell either a score or an error.")
        if score is None:
            return cls("failed", error=storable(str(error) or repr(error)))
        try:
            value = score.__float__()  # float() would also take text
        except (AttributeError, TypeError, ValueError, OverflowError):
            raise InputError(f"A score must be one number, not {score!r}.") from None
        if not math.isfinite(value):
            return cls("failed", error=f"The score was {value}.")
        return cls("complete", score=value)


@dataclass(frozen=True)
class Trial:
    """One parameter set, and what came of it. Telling its result makes a new `Trial`.

    Attributes
    ----------
    number : int
        Counts from 0, in the order of asking.
    params : dict
        The parameters whose conditions hold.
    status : {"running", "complete", "pruned", "failed"}
        A pruned trial was stopped early, because it would not win.
    score : float or None
        Only a complete trial has one.
    error : str or None
        Why it failed.
    folds, fold_scores : list
        The folds that counted, in rising order, and the score on each. Only a complete trial has
        them all.
    violation : float
        How far it breaks the study's constraints. Above zero, it cannot be the best.
    particle : int
        The particle that took this step.
    position, velocity : list of float
        Where that particle went in the unit cube, before any rounding, and how.
    seconds, elapsed : float or None
        How long it took to evaluate, and how long the run had been going when it ended.
    details : dict or None
        What else was measured, such as fit times and further metrics.

    Examples
    --------
    >>> from tuner import Float, Study
    >>> study = Study({"x": Float(0, 1)})
    >>> study.tell(study.ask(), 0.9)
    Trial(number=0, particle=0, params={'x': 0.5}, status='complete', score=0.9, error=None)
    """

    number: int
    particle: int
    params: Params
    position: list[float] = field(repr=False)
    velocity: list[float] = field(repr=False)
    violation: float = field(default=0.0, repr=False)
    status: TrialStatus = "running"
    score: float | None = None
    folds: list[int] = field(default_factory=list, repr=False)
    fold_scores: list[float] = field(default_factory=list, repr=False)
    error: str | None = None
    seconds: float | None = field(default=None, repr=False, compare=False)
    elapsed: float | None = field(default=None, repr=False, compare=False)
    details: Json | None = field(default=None, repr=False, compare=False)

    def smoothed(self) -> "Trial":
        """With the scores that the search goes by, which are finer if the metric is a count."""
        if not (scores := (self.details or {}).get("smooth")):
            return self
        score = None if self.score is None else sum(scores) / len(scores)
        return replace(self, score=score, fold_scores=scores)

    @property
    def state(self) -> str:
        """The status as tables show it, where a score that cannot win must not look like others."""
        return "infeasible" if self.status == "complete" and self.violation else self.status
