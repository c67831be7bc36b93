"""The guide: it rates a particle's possible moves, so that only the most promising is paid for."""

import bisect
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy.special import ndtr

from tuner.engine.arrays import Array, Mask
from tuner.swarm.guide.gaussian_process import Posterior, Sample, fit_kernel
from tuner.swarm.guide.kernel import Kernel

# The guide remembers only its best and its latest results, so a step's cost has a ceiling.
_BEST_KEPT = 70
LATEST_KEPT = 40
OPEN_KEPT = 32
REFIT_GROWTH = 1.2
"""The kernel is fitted again each time the results have grown by this factor."""
_CONTENDERS = 20
"""The best so many results set the scale of a typical gap."""
_GAP_UNIT = 0.3
"""As a share of the typical gap. Below it the warp is about linear, and above it logarithmic."""
_WIDEST_GAP = 70.0
"""In those units. Beyond it, all disasters are alike."""
_REPEAT_COST = _FAILURE_COST = 0.5
"""On the warped scale: how much worse a repeated score counts, and a failure than the worst."""
# A process fitted to a few points of its own choosing is too sure of itself, and would spend its
# trials on tiny gains. So at first its doubt is widened, and only a gain beyond a margin counts.
# Both fade after these trials, or the swarm would never close in on an optimum.
_BOLD_TRIALS = 25
_EXTRA_DOUBT = 0.7
_MARGIN = 0.3
_LOSERS_CHARGE = 0.5
"""The share of a pruned training's steps that counts as lost. The rest teaches the guide."""


@dataclass(frozen=True)
class Result:
    number: int
    point: Array
    merit: float
    """Higher is better; minus infinity for a failure."""
    violation: float
    unseen: float
    """How much of the merit is guessed: 0 for a complete trial, 1 after a single step."""
    cost: float = 1.0
    """For a pruned training, the share of its steps that it took."""


class Guide:
    """Learns results one by one, and rates points by their expected improvement."""

    def __init__(self, is_ordered: Mask) -> None:
        self._is_ordered = is_ordered
        self._best: list[Result] = []
        self._latest: deque[Result] = deque(maxlen=LATEST_KEPT)
        self._count = 0
        self._next_refit = 0.0
        self._kernel_basis: list[Result] = []
        self._kernel: Kernel | None = None

    def learn(self, result: Result) -> None:
        bisect.insort(self._best, result, key=lambda kept: (kept.violation, -kept.merit))
        del self._best[_BEST_KEPT:]
        self._latest.append(result)
        self._count += 1
        if self._count >= self._next_refit:
            # The kernel depends on these results alone, not on earlier kernels, so a resumed run
            # gets the same one from a single fit.
            self._next_refit = self._count * REFIT_GROWTH
            self._kernel_basis, self._kernel = self._remembered(), None

    def rater(self, number: int, open_points: list[Array]) -> Callable[[Array], Array]:
        """A function from points to their expected improvement, for the trial of this number."""
        if self._kernel is None:
            self._kernel = fit_kernel(_sample(self._kernel_basis), self._is_ordered)
        results = self._remembered()
        sample = _sample(results)
        has_failed = np.array([result.merit == -math.inf for result in results])
        pending = np.reshape(open_points[-OPEN_KEPT:], (-1, len(self._is_ordered)))
        posterior = Posterior(self._kernel, sample, pending, self._is_ordered)
        is_feasible = [not result.violation for result in results] + [True] * len(pending)
        boldness = min(1, _BOLD_TRIALS / number)
        # Forecasts and not scores, because the best score is partly luck.
        best = posterior.means.max(where=is_feasible, initial=sample.values.min())
        goal = best + _MARGIN * boldness
        costs = [result.cost for result in results if result.cost < 1]
        losers_cost = _LOSERS_CHARGE * fmean(costs) if costs else None

        def rate(points: Array) -> Array:
            mean, deviation, nearest = posterior(points)
            widened = deviation * (1 + _EXTRA_DOUBT * boldness)
            z = (mean - goal) / widened
            improvement = widened * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
            if losers_cost:
                # For its expected cost: a long shot is cheap, and a small, safe gain is dear.
                improvement /= losers_cost + ndtr((mean - best) / deviation)
            # Doubt alone would keep drawing trials back to a region that fails.
            return np.where(has_failed[nearest], -1.0, improvement)

        return rate

    def _remembered(self) -> list[Result]:
        return list({result.number: result for result in (*self._best, *self._latest)}.values())


def _sample(results: list[Result]) -> Sample:
    merits = np.array([result.merit for result in results])
    points = np.array([result.point for result in results])
    numbers = np.array([result.number for result in results])
    # Nothing is gained on a plateau, so each repeat of a score counts as a little worse.
    repeats = ((merits[:, None] == merits) & (numbers[:, None] > numbers)).sum(axis=1)
    values = _warp(merits) - _REPEAT_COST * np.log1p(repeats)
    return Sample(points, values, np.array([result.unseen for result in results]))


def _warp(merits: Array) -> Array:
    """The logarithm of each gap to the best, standardised.

    Unwarped, one disaster would make all the good results look alike.
    """
    is_scored = np.isfinite(merits)
    if not is_scored.any():
        return np.zeros(len(merits))
    halves = merits[is_scored] / 2  # so that no difference overflows
    gaps = halves.max() - halves
    # The median gap, but at most that of the last contender: else each poor result would blur the
    # good ones further, and so lead to more poor ones. Ties for the best are passed over.
    typical = float(next(filter(None, np.sort(gaps)[min(len(gaps) // 2, _CONTENDERS) :]), 1.0))
    widest = _WIDEST_GAP * _GAP_UNIT * typical
    scored = -np.log1p(np.minimum(gaps, widest) / typical / _GAP_UNIT)
    values = np.full(len(merits), scored.min() - _FAILURE_COST)
    values[is_scored] = scored
    return np.asarray((values - values.mean()) / (values.std() or 1.0))
