"""What the guide believes before any result: which points score alike, and which score well.

A score is taken to be the sum of three parts. A quadratic *trend* carries what is learned about
an axis across the whole space. A *smooth* part adds hills and ridges. A *rough* part, of a much
shorter reach, lets a close neighbour of the best still differ from it, as real scores do.

All values are in standard deviations of the results.
"""

import math
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.space import INACTIVE

_ROUGH_DECAY = 6.0
"""How many times as fast the rough part fades with distance."""

_BOWL_DEPTH = 14.0
"""How much better the middle of a range is expected to be than its ends, before any result."""
_SLOPES, _CURVES, _INTERACTIONS, _BOWL = 0.75, 0.25, 0.25, 2.0
"""The trend's variance by its terms: most settings help or harm steadily, and few interact."""


class Sites:
    """Points, with what the kernel needs of each worked out once."""

    def __init__(self, points: Array, is_ordered: Mask) -> None:
        self.axes = len(is_ordered)
        self.categories = points[:, ~is_ordered]
        numbers = points[:, is_ordered]
        is_active = numbers != INACTIVE
        self.numbers = np.where(is_active, 2 * numbers - 1, 0)
        """From -1 to 1, and in the middle if inactive."""
        squares = self.numbers**2
        active = np.maximum(is_active.sum(axis=1), 3)
        edginess = (squares * np.abs(self.numbers) - is_active / 4).sum(axis=1)
        # People put a range around where they expect the best value, while doubt alone is
        # greatest at its ends. The more axes there are, the likelier that some end is right.
        self.expected: Array = -_BOWL_DEPTH * edginess / active**2
        self.terms = np.column_stack(
            [
                math.sqrt(3 * _SLOPES / self.axes) * self.numbers,
                math.sqrt(5 * _CURVES / self.axes) * (1.5 * squares - 0.5),
                edginess * np.sqrt(_BOWL / active),
            ]
        )


@dataclass(frozen=True)
class Kernel:
    weights: Array
    """One over the squared length scale of each axis, the ordered axes first."""
    smooth: float
    rough: float
    trend: float
    noise: float
    unseen_noise: float
    """The further noise of a result that is guessed from one fold."""

    def nearness(self, a: Sites, b: Sites) -> Array:
        """The covariance of the smooth part, which is Matérn-5/2, and the rough part."""
        ordered = a.numbers.shape[1]
        scale = np.sqrt(5 / 4 * self.weights[:ordered])
        left, right = a.numbers * scale, b.numbers * scale
        squared = (-2 * left) @ right.T
        squared += (left * left).sum(axis=1)[:, None]
        squared += (right * right).sum(axis=1)
        for axis, weight in enumerate(self.weights[ordered:]):
            squared += 5 * weight * (a.categories[:, axis, None] != b.categories[:, axis])
        smooth, rough = self.parts(np.sqrt(np.abs(squared, out=squared)))
        smooth += rough
        return smooth

    def parts(self, r: Array) -> tuple[Array, Array]:
        """The smooth and the rough covariance, where r is √5 times the scaled distance."""
        # smooth·(1 + r + r²/3)·exp(-r), in place: this is where a step spends its time.
        smooth = r / 3
        smooth += 1
        smooth *= r
        smooth += 1
        smooth *= np.exp(math.log(self.smooth) - r)
        return smooth, np.exp(math.log(self.rough) - _ROUGH_DECAY * r)

    def fading(self, r: Array, smooth: Array, rough: Array) -> Array:
        """Minus the derivative by r of the sum of those `parts`, divided by r."""
        return smooth * (1 + r) / (3 + r * (3 + r)) + _ROUGH_DECAY * rough / np.maximum(r, 1e-12)

    def variance(self, sites: Sites) -> Array:
        alignment = 3 / sites.axes * (sites.numbers**2).sum(axis=1)
        trend = (sites.terms**2).sum(axis=1) + _INTERACTIONS * alignment**2
        trend += sites.categories.shape[1] / sites.axes
        return np.asarray(self.smooth + self.rough + self.trend * trend)


def trend_covariance(a: Sites, b: Sites) -> Array:
    """For a trend of variance 1."""
    covariance = (3 * math.sqrt(_INTERACTIONS) / a.axes * a.numbers) @ b.numbers.T
    covariance *= covariance
    covariance += a.terms @ b.terms.T
    for left, right in zip(a.categories.T, b.categories.T, strict=True):
        covariance += (left[:, None] == right) / a.axes
    return np.asarray(covariance)


def squared_gaps(sites: Sites) -> Array:
    """For each axis, in the order of a kernel's weights, those between all pairs of sites."""
    numbers, categories = sites.numbers.T / 2, sites.categories.T
    gaps = [
        (numbers[:, :, None] - numbers[:, None, :]) ** 2,
        categories[:, :, None] != categories[:, None, :],
    ]
    return np.concatenate(gaps).reshape(sites.axes, -1)
