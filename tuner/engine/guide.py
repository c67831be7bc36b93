"""The guide: it chooses which of a particle's possible moves is worth a trial."""

import bisect
import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from tuner.engine.dimensions import Array
from tuner.engine.process import Kernel, Mask, Posterior, fit_kernel

# The guide remembers only its best and its latest results, so a step's cost has a ceiling.
_BEST_KEPT = 90
_LATEST_KEPT = 60
_OPEN_KEPT = 32
_REFIT_GROWTH = 1.1


@dataclass(frozen=True)
class Result:
    number: int
    point: Array
    merit: float
    """Higher is better; minus infinity for a failure."""


class Guide:
    def __init__(self, is_ordered: Mask) -> None:
        self._is_ordered = is_ordered
        self._best: list[Result] = []
        self._latest: deque[Result] = deque(maxlen=_LATEST_KEPT)
        self._count = 0
        self._next_refit = 0.0
        self._kernel_sample: list[Result] = []
        self._kernel: Kernel | None = None

    def learn(self, result: Result) -> None:
        bisect.insort(self._best, result, key=lambda kept: -kept.merit)
        del self._best[_BEST_KEPT:]
        self._latest.append(result)
        self._count += 1
        if self._count >= self._next_refit:
            # The kernel depends on this sample alone, not on earlier kernels, so a resumed run
            # gets the same one from a single fit.
            self._next_refit = self._count * _REFIT_GROWTH
            self._kernel_sample, self._kernel = self._remembered(), None

    def rate(self, candidates: Array, open_points: list[Array]) -> Array:
        """The expected improvement at each candidate point."""
        if self._kernel is None:
            self._kernel = fit_kernel(*_training_set(self._kernel_sample), self._is_ordered)
        points, values = _training_set(self._remembered())
        posterior = Posterior(self._kernel, points, values)
        if open_points:
            # Believing its own forecast for the open trials steers the next one away from them.
            pending = np.array(open_points[-_OPEN_KEPT:])
            points, values = np.r_[points, pending], np.r_[values, posterior(pending)[0]]
            posterior = Posterior(self._kernel, points, values)
        mean, deviation = posterior(candidates)
        z = (mean - values.max()) / deviation
        return np.asarray(deviation * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi)))

    def _remembered(self) -> list[Result]:
        return list({result.number: result for result in (*self._best, *self._latest)}.values())


def _training_set(results: list[Result]) -> tuple[Array, Array]:
    points = np.array([result.point for result in results])
    return points, _warp(np.array([result.merit for result in results]))


def _warp(merits: Array) -> Array:
    """Keep the shape of the better half and only the order of the worse half.

    Otherwise one disaster would make all the good results look alike.
    """
    order = np.sort(merits)
    ranks = (np.searchsorted(order, merits, "left") + np.searchsorted(order, merits, "right")) / 2
    values: Array = ndtri(ranks / len(merits))
    finite = order[np.isfinite(order)]
    if len(finite):
        median = finite[(len(finite) - 1) // 2]
        better = merits > median
        if better.any():
            gains = merits[better] / 2 - median / 2  # halved, so that no difference overflows
            gains /= gains.max()
            values[better] = values[merits == median][0] + gains / np.sqrt(np.mean(gains**2))
    return np.asarray((values - values.mean()) / (values.std() or 1.0))
