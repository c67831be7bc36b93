"""The guide for several objectives: it rates a move by the volume that it should add to the front.

A front's *hypervolume* is that of all the scores which it beats, down to a reference point. Each
objective has a Gaussian process of its own. Higher merits are better.
"""

from collections import deque
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from tuner.engine.arrays import Array, Mask
from tuner.engine.objectives import Front
from tuner.swarm.guide.acquisition import LATEST_KEPT, OPEN_KEPT, REFIT_GROWTH, Acquisition
from tuner.swarm.guide.gaussian_process import Kernel, Posterior, TrainingSet, fit_kernel

# It keeps only these observations and the latest, so a step's cost has a ceiling.
_FIRST_KEPT, _FRONT_KEPT = 20, 50
_MOST_CORNERS = {2: 200, 3: 100, 4: 50}
"""How many points of the front are used, by the number of objectives. The number of boxes grows
quickly with both."""
_QUANTILES = 1.8 * ndtri((np.arange(32) + 0.5) / 32)
"""The quantiles of a normal distribution that stand for a posterior. They are widened, because the
posterior is overconfident."""
_GAP_UNIT = 3.0
"""Below this many median gaps to the best the warp is about linear, and above it logarithmic."""
_WIDEST_GAP = 70.0
"""Gaps are capped at this many gap units, so that all disasters look alike."""
_REFERENCE_MARGIN = 1.1
"""The reference lies beyond the worst result, so that the front's ends are worth extending."""
_POOR_QUANTILE, _POOR_TIMES = 0.8, 2.5
"""The reference stays within this many times the gap of a poor result, which is the one at this
quantile. Otherwise one disaster would outweigh all else."""

Item = TypeVar("Item")


@dataclass(frozen=True)
class FrontObservation:
    """A finished trial with several objectives, as the guide learns it."""

    point: Array
    merits: Array
    """One merit for each objective, with minus infinity for a failure."""
    uncertainty: float


class FrontGuide:
    """A guide that learns trials one by one, and rates points for the next trial."""

    def __init__(self, is_ordered: Mask, front: Front) -> None:
        self._is_ordered, self._front = is_ordered, front
        self._observations: dict[int, FrontObservation] = {}
        self._first: list[int] = []
        self._latest: deque[int] = deque(maxlen=LATEST_KEPT)
        self._next_refit = 0.0
        self._kernel_basis: list[FrontObservation] = []
        self._kernels: list[Kernel] = []

    def learn(self, number: int, observation: FrontObservation) -> None:
        """Learn a trial, which must have been offered to the front already."""
        self._observations[number] = observation
        (self._first if len(self._first) < _FIRST_KEPT else self._latest).append(number)
        if len(self._observations) >= self._next_refit:
            self._next_refit = len(self._observations) * REFIT_GROWTH
            self._kernel_basis, self._kernels = self._remembered(), []

    def acquisition(self, pending_points: list[Array]) -> Acquisition:
        """Return the expected hypervolume improvement as a function of points."""
        objectives = range(self._front.merits.shape[1])
        self._kernels = self._kernels or [
            fit_kernel(_Warp(self._kernel_basis, index).sample, self._is_ordered)
            for index in objectives
        ]
        observations = self._remembered()
        has_failed = np.array([not np.isfinite(each.merits).all() for each in observations])
        pending = np.reshape(pending_points[-OPEN_KEPT:], (-1, len(self._is_ordered)))
        warps = [_Warp(observations, index) for index in objectives]
        posteriors = [
            Posterior(kernel, warp.sample, pending, self._is_ordered)
            for kernel, warp in zip(self._kernels, warps, strict=True)
        ]
        front = self._thinned(list(self._front.merits), _MOST_CORNERS[len(warps)])
        corners = np.reshape(front, (-1, len(warps))).T
        # An open trial is believed to get its forecast, so that the next goes elsewhere.
        leads = [
            np.r_[warp.lead(merits), warp.unwarped(posterior.means[len(observations) :])]
            for warp, merits, posterior in zip(warps, corners, posteriors, strict=True)
        ]
        boxes = unbeaten_boxes(np.transpose(leads), np.array([warp.reference for warp in warps]))
        edges = [np.unique(boxes[:, :, index], return_inverse=True) for index in objectives]

        def rate(points: Array) -> Array:
            volumes = np.ones((len(points), boxes.shape[1]))
            for warp, posterior, (edge, where) in zip(warps, posteriors, edges, strict=True):
                mean, deviation, nearest = posterior(points)
                draws = warp.unwarped(mean[:, None] + deviation[:, None] * _QUANTILES)
                beyond = np.maximum(draws[:, :, None] - edge, 0).mean(axis=1)
                low, high = where.reshape(2, -1)
                volumes *= beyond[:, low] - beyond[:, high]
            return np.where(has_failed[nearest], -1.0, volumes.sum(axis=1))

        return rate

    def _remembered(self) -> list[FrontObservation]:
        front = self._thinned([trial.number for trial in self._front.ranked()], _FRONT_KEPT)
        return [self._observations[n] for n in dict.fromkeys([*self._first, *front, *self._latest])]

    def _thinned(self, items: list[Item], most: int) -> list[Item]:
        """Keep up to `most` evenly spaced items.

        They are different ones each time, so that no gap that the thinning leaves is filled again
        and again.
        """
        stride = -(-len(items) // most) or 1
        return items[len(self._observations) % stride :: stride]


class _Warp:
    """The logarithmic scale on which one objective is modelled.

    A *lead* is a merit minus the best merit, in units of a typical gap.
    """

    def __init__(self, observations: list[FrontObservation], objective: int) -> None:
        # Halved, so that no difference overflows.
        halves = np.array([each.merits[objective] / 2 for each in observations])
        scored = halves[np.isfinite(halves)] if np.isfinite(halves).any() else np.zeros(1)
        self._best, gaps = scored.max(), np.sort(scored.max() - scored)
        self._unit = _GAP_UNIT * next(filter(None, gaps[len(gaps) // 2 :]), 1.0)
        gaps = -self.lead(2 * scored)
        poor = _POOR_TIMES * np.quantile(gaps, _POOR_QUANTILE)
        self.reference = -_REFERENCE_MARGIN * (min(gaps.max(), poor or np.inf) or 1.0)
        # A failure counts as the worst result.
        values = -np.log1p(-np.maximum(self.lead(2 * halves), -gaps.max()))
        self._mean, self._deviation = values.mean(), values.std() or 1.0
        self.sample = TrainingSet(
            np.array([each.point for each in observations]),
            (values - self._mean) / self._deviation,
            np.array([each.uncertainty for each in observations]),
            favours_the_middle=0.0,
        )

    def lead(self, merits: Array) -> Array:
        return np.asarray(
            np.maximum(merits / 2 - self._best, -_WIDEST_GAP * self._unit) / self._unit
        )

    def unwarped(self, values: Array) -> Array:
        values = self._mean + self._deviation * values
        return np.asarray(np.where(values < 0, -np.expm1(-np.minimum(values, 0)), values))


def unbeaten_boxes(front: Array, reference: Array) -> Array:
    """Tile the region above `reference` that the front does not dominate with boxes.

    The result holds the boxes' lower corners and their upper corners. The region begins as one
    endless box. Each point of the front takes what it dominates out of every box that it reaches
    into, which leaves at most one piece of that box for each axis.
    """
    lows, highs = reference[None], np.full((1, len(reference)), np.inf)
    for point in front[np.argsort(-front[:, -1], kind="stable")]:
        is_cut = (lows < point).all(axis=1)
        low, high = lows[is_cut], highs[is_cut]
        pieces = [(lows[~is_cut], highs[~is_cut])]
        for axis, edge in enumerate(point):
            is_beyond = high[:, axis] > edge
            pieces.append((low[is_beyond], high[is_beyond]))
            pieces[-1][0][:, axis] = edge
            high[:, axis] = np.minimum(high[:, axis], edge)
        lows, highs = map(np.concatenate, zip(*pieces, strict=True))
    return np.array([lows, highs])
