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
"""The rough part fades this many times as fast with distance as the smooth part."""

_BOWL_DEPTH = 14.0
"""How much better the middle of a range is expected to be than its ends, before any result."""
_SLOPES, _CURVES, _INTERACTIONS, _BOWL = 0.75, 0.25, 0.25, 2.0
"""The trend's variance by its terms: most settings help or harm steadily, and few interact."""


class KernelInputs:
    """Points, with the terms that the kernel needs of each computed once."""

    def __init__(self, points: Array, is_ordered: Mask) -> None:
        self.axes = len(is_ordered)
        self.categories = points[:, ~is_ordered]
        numbers = points[:, is_ordered]
        is_active = numbers != INACTIVE
        self.numbers = np.where(is_active, 2 * numbers - 1, 0)
        """The ordered coordinates, scaled to run from -1 to 1, with 0 for an inactive one."""
        squares = self.numbers**2
        active = np.maximum(is_active.sum(axis=1), 3)
        edginess = (squares * np.abs(self.numbers) - is_active / 4).sum(axis=1)
        # People put a range around where they expect the best value, while uncertainty alone is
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
    """The hyperparameters of the covariance: length scales, and the variance of each part."""

    weights: Array
    """One over the squared length scale of each axis, the ordered axes first."""
    smooth: float
    rough: float
    trend: float
    noise: float
    estimate_noise: float
    """The extra noise of a result that is estimated from a single fold."""

    def local_covariance(self, a: KernelInputs, b: KernelInputs) -> Array:
        """Return the covariance of the smooth part, which is Matérn-5/2, plus the rough part."""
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
        """Return the smooth and the rough covariance, where r is √5 times the scaled distance."""
        # smooth·(1 + r + r²/3)·exp(-r), in place: this is where a step spends its time.
        smooth = r / 3
        smooth += 1
        smooth *= r
        smooth += 1
        smooth *= np.exp(math.log(self.smooth) - r)
        return smooth, np.exp(math.log(self.rough) - _ROUGH_DECAY * r)

    def fading(self, r: Array, smooth: Array, rough: Array) -> Array:
        """Return minus the derivative by r of the sum of the `parts`, divided by r."""
        return smooth * (1 + r) / (3 + r * (3 + r)) + _ROUGH_DECAY * rough / np.maximum(r, 1e-12)

    def variance(self, inputs: KernelInputs) -> Array:
        alignment = 3 / inputs.axes * (inputs.numbers**2).sum(axis=1)
        trend = (inputs.terms**2).sum(axis=1) + _INTERACTIONS * alignment**2
        trend += inputs.categories.shape[1] / inputs.axes
        return np.asarray(self.smooth + self.rough + self.trend * trend)


def trend_covariance(a: KernelInputs, b: KernelInputs) -> Array:
    """Return the covariance between two sets of points under a trend of variance 1."""
    covariance = (3 * math.sqrt(_INTERACTIONS) / a.axes * a.numbers) @ b.numbers.T
    covariance *= covariance
    covariance += a.terms @ b.terms.T
    for left, right in zip(a.categories.T, b.categories.T, strict=True):
        covariance += (left[:, None] == right) / a.axes
    return np.asarray(covariance)


def squared_gaps(inputs: KernelInputs) -> Array:
    """Return the squared distances between all pairs of points, with a row for each axis.

    The rows are in the order of a kernel's weights.
    """
    numbers, categories = inputs.numbers.T / 2, inputs.categories.T
    gaps = [
        (numbers[:, :, None] - numbers[:, None, :]) ** 2,
        categories[:, :, None] != categories[:, None, :],
    ]
    return np.concatenate(gaps).reshape(inputs.axes, -1)
