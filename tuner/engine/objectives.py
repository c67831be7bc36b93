"""Which trial is better. No other code looks at a direction."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

from tuner.engine.arrays import Array
from tuner.engine.trial import Trial

Direction = Literal["maximize", "minimize"]

Scores = TypeVar("Scores", float, Array)


@dataclass(frozen=True)
class Objectives:
    """What a run aims at.

    The rest of the code compares *merits*: scores turned so that higher is better, with minus
    infinity for a trial that cannot win.
    """

    direction: Direction

    def merit(self, score: Scores) -> Scores:
        return score if self.direction == "maximize" else -score

    def score(self, merit: Scores) -> Scores:
        return self.merit(merit)

    def merit_of(self, trial: Trial) -> float:
        """Only a complete trial that breaks no constraint can win."""
        return -math.inf if trial.score is None or trial.violation else self.merit(trial.score)

    def best(self, trials: Iterable[Trial]) -> Trial | None:
        """A tie goes to the earlier trial. None if no trial can win."""
        can_win = [trial for trial in trials if self.merit_of(trial) > -math.inf]
        return max(can_win, key=lambda trial: (self.merit_of(trial), -trial.number), default=None)

    def best_first(self, scores: Iterable[float | None]) -> list[float]:
        known = [score for score in scores if score is not None]
        return sorted(known, key=lambda score: -self.merit(score))
