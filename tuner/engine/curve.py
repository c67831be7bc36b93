"""A learning curve: the scores that a trial reports while it trains."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.engine.objectives import Objectives
from tuner.engine.trial import Score

MOST_REPORTS = 100_000
"""The most steps that one trial may report."""
LAST_STEP = 2**53
"""The highest step that may be reported. JSON's numbers are exact up to here."""


@dataclass(frozen=True)
class StepReport:
    """One score that an open trial has reported, as it is stored."""

    number: int
    step: int | None
    """A step of None records that the trial was handed out again, and may start over."""
    score: Score = math.nan


class MeritSeries:
    """One objective's merits along a curve. It omits NaN, and step 0, which has no logarithm."""

    def __init__(self) -> None:
        self.steps: list[int] = []
        self.merits: list[float] = []
        self._sums = [0.0]

    def add(self, step: int, merit: float) -> None:
        if step and math.isfinite(merit):
            self.steps.append(step)
            self.merits.append(merit)
            self._sums.append(self._sums[-1] + merit)

    def mean(self, first: float, last: float) -> float | None:
        """Return the mean merit from step `first` to step `last`, or None if there is none."""
        start, end = bisect.bisect_left(self.steps, first), bisect.bisect_right(self.steps, last)
        return (self._sums[end] - self._sums[start]) / (end - start) if end > start else None


class Curve:
    """A trial's reported scores by step, and the same as a `MeritSeries` for each objective."""

    def __init__(self, objectives: Objectives, scores: Mapping[int, Score]) -> None:
        self._objectives = objectives
        self.may_start_over = False
        self._fill(scores)

    @property
    def last_step(self) -> int | None:
        return next(reversed(self.scores), None)

    def add(self, report: StepReport) -> None:
        """Add a report. Any scores from its step onwards are forgotten first."""
        step = report.step
        if step is not None:
            if self.last_step is not None and step <= self.last_step:
                self._fill({before: each for before, each in self.scores.items() if before < step})
            self._append(step, report.score)
        self.may_start_over = step is None

    def _fill(self, scores: Mapping[int, Score]) -> None:
        self.scores: dict[int, Score] = {}
        self.merit_series = [MeritSeries() for _ in range(len(self._objectives))]
        for step, score in scores.items():
            self._append(step, score)

    def _append(self, step: int, score: Score) -> None:
        self.scores[step] = score
        for series, merit in zip(self.merit_series, self._objectives.merits(score), strict=True):
            series.add(step, merit)


ScoreJson = float | dict[str, float | None] | None
"""A score as it is stored. JSON has no NaN, so null stands for it."""


def score_to_json(score: Score) -> ScoreJson:
    if isinstance(score, dict):
        return {name: value if math.isfinite(value) else None for name, value in score.items()}
    return score if math.isfinite(score) else None


def score_from_json(stored: ScoreJson) -> Score:
    if isinstance(stored, dict):
        return {name: math.nan if value is None else value for name, value in stored.items()}
    return math.nan if stored is None else stored


def curve_to_json(curve: Mapping[int, Score]) -> list[tuple[int, ScoreJson]]:
    return [(step, score_to_json(score)) for step, score in curve.items()]


def curve_from_json(pairs: list[tuple[int, ScoreJson]]) -> dict[int, Score]:
    return {step: score_from_json(stored) for step, stored in pairs}
