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
        self._leaders: list[Sequence[float]] = []
        self._spread = math.inf

    def add(self, fold_scores: Sequence[float]) -> None:
        """Count a complete trial."""
        bisect.insort(self._leaders, fold_scores, key=lambda scores: -fmean(scores))
        del self._leaders[_LEADERS:]
        if len(self._leaders) > 1 and len(fold_scores) > 1:
            differences = np.array(self._leaders[1:]) - self._leaders[0]
            self._spread = math.sqrt(differences.var(axis=1, ddof=1).mean())

    def is_lost(self, fold_scores: Sequence[float]) -> bool:
        """Whether a trial with these first folds should stop."""
        if len(self._leaders) < 2 or not 0 < len(fold_scores) < len(self._leaders[0]):
            return False
        best, done = self._leaders[0], len(fold_scores)
        margin = self._spread * math.sqrt(1 / done - 1 / len(best))
        return fmean(fold_scores) - fmean(best[:done]) + margin < 0


def estimate(fold_scores: Sequence[float], best: Sequence[float]) -> float:
    """A pruned trial's likely mean, allowing for how hard its folds were. Never above the best."""
    return fmean(best) + min(0.0, fmean(fold_scores) - fmean(best[: len(fold_scores)]))
