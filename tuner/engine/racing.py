"""Racing: stop a trial once its first folds show that it will not beat the best.

All trials use the same folds, so differences are paired. Higher fold scores are better.
"""

import bisect
import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

_LEADERS = 5


class Race:
    def __init__(self) -> None:
        self._leaders: list[list[float]] = []
        self._hurdles = np.empty(0)
        """The least that the first fold, the first two and so on may add up to."""

    def add(self, fold_scores: list[float]) -> None:
        """Count a complete trial."""
        if fold_scores in self._leaders:  # a twin would make the folds look free of noise
            return
        bisect.insort(self._leaders, fold_scores, key=lambda scores: -fmean(scores))
        del self._leaders[_LEADERS:]
        best, folds = self._leaders[0], len(fold_scores)
        if len(self._leaders) > 1 and folds > 1:
            differences = np.subtract(self._leaders[1:], best)
            spread = math.sqrt(differences.var(axis=1, ddof=1).mean())
            # One standard error of the mean of the first folds, as an estimate of that of all.
            done = np.arange(1, folds)
            self._hurdles = np.cumsum(best[:-1]) - done * spread * np.sqrt(1 / done - 1 / folds)

    def lost_after(self, fold_scores: Sequence[float]) -> int | None:
        """After how many of these first folds the trial should have stopped, if it should."""
        judged = min(len(fold_scores), len(self._hurdles))
        is_lost = np.cumsum(fold_scores[:judged]) < self._hurdles[:judged]
        return int(is_lost.argmax()) + 1 if is_lost.any() else None


def estimate(fold_scores: Sequence[float], best: Sequence[float]) -> tuple[float, float]:
    """A pruned trial's likely mean, allowing for how hard its folds were, and how unsure that is.

    The second number is the variance of that guess, as a share of what it is after one fold.
    """
    done, folds = len(fold_scores), len(best)
    mean = fmean(best) + fmean(fold_scores) - fmean(best[:done])
    return mean, (1 / done - 1 / folds) / (1 - 1 / folds)
