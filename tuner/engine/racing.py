"""Racing: run a trial's most telling folds first, and stop once they show that it will not win.

All trials use the same folds, so differences are paired. Higher fold scores are better.
"""

import bisect
import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from tuner.engine.trial import Trial

_LEADERS = 6
_TWIN_FOLDS = 2
_USUAL_FOLDS = 5


class Race:
    def __init__(self, n_folds: int) -> None:
        self.fold_order = list(range(n_folds))
        """First come the folds on which the leaders differ most."""
        self._leaders: list[list[float]] = []
        self._noise = np.zeros(n_folds)
        """For each fold, the variance of a difference from the best around its mean."""
        self._are_ties_rare = False
        """Whether scores are so fine that equal ones show the same model, unlike a count's."""

    @property
    def best(self) -> dict[int, float]:
        """The best trial's scores by fold, or none."""
        return dict(enumerate(self._leaders[0])) if self._leaders else {}

    def add(self, fold_scores: list[float]) -> None:
        """Count a complete trial."""
        # A twin would make the folds look free of noise.
        if fold_scores in self._leaders or len(fold_scores) < 2:
            return
        bisect.insort(self._leaders, fold_scores, key=lambda scores: -fmean(scores))
        del self._leaders[_LEADERS:]
        leaders, n_folds = np.array(self._leaders), len(fold_scores)
        self.fold_order = np.argsort(-leaders.var(axis=0), kind="stable").tolist()
        # A lone leader's own scores stand in for differences, which mostly vary less.
        differences = leaders[1:] - leaders[0] if len(leaders) > 1 else leaders
        squares = (differences - differences.mean(axis=1, keepdims=True)) ** 2
        # So few leaders say little about one fold, so its estimate is drawn halfway to the mean.
        self._noise = (squares.mean(axis=0) + squares.mean()) / 2 * n_folds / (n_folds - 1)
        finest = np.abs(leaders - leaders[0]).min(where=leaders != leaders[0], initial=np.inf)
        self._are_ties_rare = bool(finest < np.sqrt(squares.mean()) / 5)

    def lost_after(self, order: list[int], scores: Sequence[float]) -> int | None:
        """After how many folds a trial should have stopped, if it should.

        It has these `scores` on the first folds of its `order`.
        """
        n_folds = len(order)
        judged = order[: min(len(scores), n_folds - 1)]
        if not (self._leaders and judged):
            return None
        done = np.arange(1, len(judged) + 1)
        differences = scores[: len(judged)] - np.take(self._leaders, judged, axis=1)
        lead = np.cumsum(differences[0]) / done
        # The variance of that mean as an estimate of the mean over all folds.
        seen = np.cumsum(self._noise[judged])
        doubt = seen * (1 / done - 1 / n_folds) ** 2 + (self._noise.sum() - seen) / n_folds**2
        # Each fold is one more chance to stop a winner by bad luck, so many folds need more proof.
        errors = math.sqrt(max(1, math.log(n_folds, _USUAL_FOLDS)))
        is_lost = lead + errors * np.sqrt(doubt) < 0
        if self._are_ties_rare and len(judged) >= _TWIN_FOLDS:
            # A leader's twin, from a change that makes no difference, can at most tie.
            is_lost[_TWIN_FOLDS - 1] |= (differences[:, :_TWIN_FOLDS] == 0).all(axis=1).any()
        return int(is_lost.argmax()) + 1 if is_lost.any() else None


def likely_score(pruned: Trial, best: Trial) -> float:
    """A pruned trial's likely mean, allowing for how hard its folds were. Never above the best."""
    lead = fmean(pruned.fold_scores) - fmean(best.fold_scores[fold] for fold in pruned.folds)
    return (best.score or 0.0) + min(lead, 0.0)


def unseen_share(pruned: Trial, best: Trial) -> float:
    """The variance of `likely_score`, as a share of what it is after one fold."""
    return (1 / len(pruned.folds) - 1 / len(best.folds)) / (1 - 1 / len(best.folds))
