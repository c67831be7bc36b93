"""Fewer rows, where all of them would take too long."""

import numpy as np

from tuner.engine.arrays import Indices

_ROWS_OF_EACH_CLASS = 50
"""Enough to put ten in each fold."""


def subsample(rows: int, classes: Indices | None, size: int, seed: int) -> Indices:
    """About `size` rows in their order, among them enough of each rare class."""
    if rows <= size:
        return np.arange(rows)
    order = np.random.default_rng(seed).permutation(rows)
    chosen = [order[:size]]
    if classes is not None:
        counts = np.bincount(classes[chosen[0]], minlength=classes.max() + 1)
        chosen += [
            order[classes[order] == rare][:_ROWS_OF_EACH_CLASS]
            for rare in np.flatnonzero(counts < _ROWS_OF_EACH_CLASS)
        ]
    return np.unique(np.concatenate(chosen))
