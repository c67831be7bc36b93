"""Racing: run a trial's most telling folds first, and stop once they show that it will not win.

All trials use the same folds, so differences are paired. Higher merits are better.
"""

import bisect
import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from tuner.engine.objectives import Objectives
from tuner.engine.protocols import Estimate
from tuner.engine.trial import Trial

_LEADERS = 6
"""This many of the best trials show how much a trial's lead varies from fold to fold."""
_TWIN_FOLDS = 2
"""A trial that ties with a leader on this many folds is taken to be the same model."""
_FINE_SCORES = 5
"""Ties count only if two scores have differed by less than the noise divided by this."""
_USUAL_FOLDS = 5


class NoPruning:
    """A `Pruner` under which every trial runs every fold, in order."""

    def __init__(self, n_steps: int) -> None:
        self.step_order = list(range(n_steps))
        self.best: dict[int, float] = {}

    def learn(self, merits: list[float]) -> None:
        pass

    def stops_after(self, order: list[int], merits: Sequence[float]) -> int | None:
        return None


class Racing:
    """A `Pruner` for folds. The folds on which the best trials differ most are run first."""

    def __init__(self, n_steps: int) -> None:
        self.step_order = list(range(n_steps))
        self._leaders: list[list[float]] = []
        self._noise = np.zeros(n_steps)
        """For each fold, the variance of a difference from the best around its mean."""
        self._are_ties_rare = False
        """Whether the metric is so fine that equal scores mean the same model."""

    @property
    def best(self) -> dict[int, float]:
        """The best trial's merits by fold. It is empty until a trial has been learned."""
        return dict(enumerate(self._leaders[0])) if self._leaders else {}

    def learn(self, merits: list[float]) -> None:
        # A twin would make the folds look free of noise.
        if merits in self._leaders or len(merits) < 2:
            return
        bisect.insort(self._leaders, merits, key=lambda scores: -fmean(scores))
        del self._leaders[_LEADERS:]
        leaders, n_folds = np.array(self._leaders), len(merits)
        self.step_order = np.argsort(-leaders.var(axis=0), kind="stable").tolist()
        # A lone leader's own scores stand in for differences, which mostly vary less.
        differences = leaders[1:] - leaders[0] if len(leaders) > 1 else leaders
        squares = (differences - differences.mean(axis=1, keepdims=True)) ** 2
        # So few leaders say little about one fold, so its estimate is drawn halfway to the mean.
        self._noise = (squares.mean(axis=0) + squares.mean()) / 2 * n_folds / (n_folds - 1)
        finest = np.abs(leaders - leaders[0]).min(where=leaders != leaders[0], initial=np.inf)
        self._are_ties_rare = bool(finest < np.sqrt(squares.mean()) / _FINE_SCORES)

    def stops_after(self, order: list[int], merits: Sequence[float]) -> int | None:
        """Stop a trial once it is more than one standard error behind the best."""
        n_folds = len(order)
        judged = order[: min(len(merits), n_folds - 1)]
        if not (self._leaders and judged):
            return None
        done = np.arange(1, len(judged) + 1)
        differences = merits[: len(judged)] - np.take(self._leaders, judged, axis=1)
        lead = np.cumsum(differences[0]) / done
        # The variance of that mean as an estimate of the mean over all folds.
        seen = np.cumsum(self._noise[judged])
        variance = seen * (1 / done - 1 / n_folds) ** 2 + (self._noise.sum() - seen) / n_folds**2
        # Each fold is one more chance to stop a winner by bad luck, so many folds need more proof.
        errors = math.sqrt(max(1, math.log(n_folds, _USUAL_FOLDS)))
        is_lost = lead + errors * np.sqrt(variance) < 0
        if self._are_ties_rare and len(judged) >= _TWIN_FOLDS:
            # A leader's twin, from a change that makes no difference, can at most tie.
            is_lost[_TWIN_FOLDS - 1] |= (differences[:, :_TWIN_FOLDS] == 0).all(axis=1).any()
        return int(is_lost.argmax()) + 1 if is_lost.any() else None


def estimate(pruned: Trial, best: Trial, objectives: Objectives) -> Estimate:
    """Estimate the score that a pruned trial would have had on all folds.

    It is taken to be as far behind the `best` trial as it was on the folds that it ran, however
    hard those were. It is never better than the best, because the sampler learns from it.
    """
    gap = fmean(pruned.fold_scores) - fmean(best.fold_scores[fold] for fold in pruned.folds)
    merit = objectives.merit_of(best) + min(objectives.merit(gap), 0.0)
    uncertainty = (1 / len(pruned.folds) - 1 / len(best.folds)) / (1 - 1 / len(best.folds))
    return Estimate(objectives.score(merit), uncertainty)
