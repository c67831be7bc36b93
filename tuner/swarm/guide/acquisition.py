"""The guide, which rates a particle's possible moves by their expected improvement."""

import bisect
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.special import ndtr

from tuner.engine.arrays import Array, Mask
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.pruning import estimated
from tuner.swarm.guide.gaussian_process import (
    Kernel,
    KernelInputs,
    LinearPrior,
    Posterior,
    TrainingSet,
    fit_kernel,
)

Acquisition = Callable[[Array], Array]
"""A function that rates rows of points, where higher is better. A rating below zero marks a point
that breaks a constraint or is likely to fail."""

# The guide keeps only its best and its latest observations, so a step's cost has a ceiling.
_BEST_KEPT = 70
LATEST_KEPT = 40
OPEN_KEPT = 32
REFIT_GROWTH = 1.2
"""The kernel is fitted again each time the number of observations has grown by this factor."""
_CONTENDERS = 20
"""This many of the best observations set the size of a typical gap to the best."""
_GAP_UNIT = 0.3
"""Below this share of the typical gap the warp is about linear, and above it logarithmic."""
_WIDEST_GAP = 70.0
"""Gaps are capped at this many gap units, so that all disasters look alike."""
_REPEAT_COST = _FAILURE_COST = 0.5
"""On the warped scale, a repeated score counts this much worse than its first occurrence, and a
failure this much worse than the worst score."""
# A Gaussian process fitted to a few points of its own choosing is overconfident, and would spend
# its trials on tiny gains. So at first its standard deviation is widened, and only a gain beyond a
# margin counts. Both fade after these trials, or the swarm would never close in on an optimum.
_BOLD_TRIALS = 25
_EXTRA_DEVIATION = 0.7
_MARGIN = 0.3
_PRUNED_COST_SHARE = 0.5
"""The share of a pruned training's steps that counts as lost. The rest teaches the guide."""
_ADVISED_BOLDNESS = 0.35
"""The share of its boldness that the guide keeps when it relies wholly on earlier studies."""
_ADVISED_ROUGHNESS = 0.1
"""Its trials then lie close together, so this much more of their variance is taken to be local."""


@dataclass(frozen=True)
class Observation:
    """A finished trial as the guide learns it."""

    number: int
    point: Array
    merit: float
    """The trial's score turned so that higher is better, or minus infinity for a failure."""
    violation: float
    uncertainty: float
    """How much of the merit is estimated: 0 for a complete trial, and 1 after a single step."""
    cost: float = 1.0
    """For a pruned training, the share of its steps that it took."""


@dataclass(frozen=True)
class Advice:
    """What earlier studies expect of each point, and from 0 to 1 how far to rely on that."""

    terms: Callable[[KernelInputs], Array]
    """Gives each earlier study's predictions in a column. They are the terms of the `prior`."""
    prior: LinearPrior
    reliance: float

    def improvement(self, terms: Array) -> Array:
        """Return by how much the trusted studies expect each point to beat all that were tried."""
        gains = np.maximum(terms - self.prior.known_terms.max(axis=0), 0)
        return np.asarray(gains @ self.prior.means)


def observe(plan: Plan, trial: Trial, best: Trial | None, point: Array) -> Observation:
    """Turn a finished trial into an observation. A pruned one is estimated against the `best`."""
    objectives, merit, uncertainty, cost = plan.objectives, -math.inf, 0.0, 1.0
    if trial.score is not None:
        merit = objectives.merit(trial.score)  # also if infeasible, which is penalised apart
    elif estimate := estimated(trial, best, objectives, plan):
        merit = objectives.merit(estimate.score)
        uncertainty, cost = estimate.uncertainty, estimate.cost
    return Observation(trial.number, point, merit, trial.violation, uncertainty, cost)


class Guide:
    """A Gaussian process that learns trials one by one, and rates points for the next trial."""

    def __init__(self, is_ordered: Mask) -> None:
        self._is_ordered = is_ordered
        self._best: list[Observation] = []
        self._latest: deque[Observation] = deque(maxlen=LATEST_KEPT)
        self._count = 0
        self._next_refit = 0.0
        self._kernel_basis: list[Observation] = []
        self._kernel: Kernel | None = None

    def learn(self, observation: Observation) -> None:
        bisect.insort(self._best, observation, key=lambda kept: (kept.violation, -kept.merit))
        del self._best[_BEST_KEPT:]
        self._latest.append(observation)
        self._count += 1
        if self._count >= self._next_refit:
            # The kernel depends on these trials alone, not on earlier kernels, so a resumed run
            # gets the same one from a single fit.
            self._next_refit = self._count * REFIT_GROWTH
            self._kernel_basis, self._kernel = self.remembered(), None

    def acquisition(
        self, number: int, pending_points: list[Array], advice: Advice | None = None
    ) -> Acquisition:
        """Return the expected improvement as a function of points, for trial `number`.

        Any `advice` must be for the `remembered` observations and the last `OPEN_KEPT` pending
        points.
        """
        if self._kernel is None:
            self._kernel = fit_kernel(_training_set(self._kernel_basis), self._is_ordered)
        observations = self.remembered()
        sample = _training_set(observations)
        has_failed = np.array([each.merit == -math.inf for each in observations])
        pending = np.reshape(pending_points[-OPEN_KEPT:], (-1, len(self._is_ordered)))
        kernel, boldness = self._kernel, min(1, _BOLD_TRIALS / number)
        if advice:
            # Earlier studies have explored already, and know better than the middle where to look.
            boldness *= 1 - advice.reliance * (1 - _ADVISED_BOLDNESS)
            sample = replace(sample, favours_the_middle=1 - advice.reliance)
            kernel = replace(kernel, rough=kernel.rough + advice.reliance * _ADVISED_ROUGHNESS)
        prior = advice.prior if advice else None
        posterior = Posterior(kernel, sample, pending, self._is_ordered, prior)
        is_feasible = [not each.violation for each in observations] + [True] * len(pending)
        # The incumbent is the best posterior mean, because the best score is partly luck.
        best = posterior.means.max(where=is_feasible, initial=sample.values.min())
        goal = best + _MARGIN * boldness
        costs = [each.cost for each in observations if each.cost < 1]
        pruned_cost = _PRUNED_COST_SHARE * fmean(costs) if costs else None

        def rate(points: Array) -> Array:
            inputs = KernelInputs(points, self._is_ordered)
            terms = advice.terms(inputs) if advice else None
            mean, deviation, nearest = posterior.at(inputs, terms)
            widened = deviation * (1 + _EXTRA_DEVIATION * boldness)
            z = (mean - goal) / widened
            improvement = widened * (z * ndtr(z) + np.exp(-z * z / 2) / math.sqrt(2 * math.pi))
            if advice and terms is not None:
                improvement += advice.improvement(terms)
            if pruned_cost:
                # Divide by the expected cost. A long shot is cheap, because it is pruned early.
                improvement /= pruned_cost + ndtr((mean - best) / deviation)
            # Uncertainty alone would keep drawing trials back to a region that fails.
            return np.where(has_failed[nearest], -1.0, improvement)

        return rate

    def remembered(self) -> list[Observation]:
        """Return the best and the latest observations, which are all that the guide keeps."""
        return list({each.number: each for each in (*self._best, *self._latest)}.values())


def _training_set(observations: list[Observation]) -> TrainingSet:
    merits = np.array([each.merit for each in observations])
    points = np.array([each.point for each in observations])
    numbers = np.array([each.number for each in observations])
    # Nothing is gained on a plateau, so each repeat of a score counts as a little worse.
    repeats = ((merits[:, None] == merits) & (numbers[:, None] > numbers)).sum(axis=1)
    values = warp(merits) - _REPEAT_COST * np.log1p(repeats)
    return TrainingSet(points, values, np.array([each.uncertainty for each in observations]))


def warp(merits: Array) -> Array:
    """Return the standardised logarithm of each merit's gap to the best.

    Without the logarithm, one disaster would make all the good results look alike.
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
