"""A Gaussian process of each earlier study, all of which predict at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from tuner.engine.arrays import Array, Mask
from tuner.engine.earlier import EarlierStudy
from tuner.engine.space import INACTIVE
from tuner.swarm.guide.gaussian_process import (
    KernelInputs,
    Posterior,
    TrainingSet,
    fit_kernel,
    interaction_scale,
)


class EarlierModels:
    """Predicts the merit that each earlier study would have given a point.

    A prediction is the mean of a `Posterior` without its rough part, which is luck that does not
    carry over. The studies' trials are stacked, and in single precision, because a posterior for
    each would make a step several times as slow.
    """

    def __init__(self, studies: Sequence[EarlierStudy], is_ordered: Mask) -> None:
        weights, smooth, trend = [], [], []
        for study in studies:
            points, merits = np.array(study.points), np.array(study.merits)
            sample = TrainingSet(points, merits, np.array(study.uncertainty))
            kernel = fit_kernel(sample, is_ordered)
            alpha = Posterior(kernel, sample, points[:0], is_ordered).alpha[:, None]
            # A study's prediction does not depend on a parameter that it never had.
            is_known = (points != INACTIVE).any(axis=0)
            known_weights = kernel.weights * np.r_[is_known[is_ordered], is_known[~is_ordered]]
            weights.append(np.tile(known_weights, (len(alpha), 1)))
            smooth.append(kernel.smooth * alpha)
            trend.append(kernel.trend * alpha)
        trials = KernelInputs(np.concatenate([study.points for study in studies]), is_ordered)
        z, categories = trials.numbers, trials.categories
        seen = [(axis, each) for axis, row in enumerate(categories.T) for each in np.unique(row)]
        self._category_axes = np.array([axis for axis, _ in seen], dtype=int)
        self._categories = np.array([each for _, each in seen])
        has_category = self._one_hot(trials)
        by_number, by_category = np.hsplit(5 * np.concatenate(weights), [z.shape[1]])
        scales = by_number / 4  # the numbers run from -1 to 1
        # A squared distance is the product of (x², x, the categories as 0 or 1, 1) with these.
        factors = [
            scales,
            -2 * scales * z,
            -by_category[:, self._category_axes] * has_category,
            (scales * z**2).sum(axis=1) + by_category.sum(axis=1),
        ]
        self._distance_factors = _single(np.column_stack(factors).T)
        self._numbers = _single(interaction_scale(trials.axes) * z.T)
        self._smooth, self._trend = _single(block_diag(*smooth)), _single(block_diag(*trend))
        linear = np.column_stack([trials.terms, has_category / trials.axes])
        self._coefficients = linear.T @ block_diag(*trend)

    def __call__(self, inputs: KernelInputs) -> Array:
        """Return a row for each point, with a column for each study."""
        x, has_category = inputs.numbers, self._one_hot(inputs)
        expanded = _single(np.column_stack([x * x, x, has_category, np.ones(len(x))]))
        r = expanded @ self._distance_factors
        np.sqrt(np.abs(r, out=r), out=r)
        # (1 + r + r²/3)·exp(-r), in place.
        smooth = r + 3
        smooth *= r
        smooth += 3
        smooth *= np.exp(np.negative(r, out=r), out=r)
        interactions = np.square(np.matmul(_single(x), self._numbers, out=r), out=r)
        stacked = smooth @ self._smooth / 3 + interactions @ self._trend
        linear = np.column_stack([inputs.terms, has_category]) @ self._coefficients
        return np.asarray(inputs.expected[:, None] + linear + stacked)

    def _one_hot(self, inputs: KernelInputs) -> Mask:
        """Mark for each point which of the earlier trials' categories it has."""
        return np.asarray(inputs.categories[:, self._category_axes] == self._categories)


def _single(array: Array) -> NDArray[np.float32]:
    return np.ascontiguousarray(array, dtype=np.float32)
