"""Fewer rows, where all of them would take too long."""

import numpy as np

from tuner.engine.arrays import Indices

_ROWS_OF_EACH_CLASS = 50
"""Enough to put ten in each fold."""


def subsample(rows: int, classes: Indices | None, size: int, seed: int) -> Indices:
    """`size` rows in their order, and up to half as many again so that rare classes have enough."""
    if rows <= size:
        return np.arange(rows)
    order = np.random.default_rng(seed).permutation(rows)
    chosen = [order[:size]]
    if classes is not None:
        counts = np.bincount(classes[chosen[0]], minlength=classes.max() + 1)
        least = min(_ROWS_OF_EACH_CLASS, max(1, size // (2 * len(counts))))
        shuffled = classes[order]
        chosen += [order[shuffled == rare][:least] for rare in np.flatnonzero(counts < least)]
    return np.unique(np.concatenate(chosen))


def at_most(rows: Indices, classes: Indices | None, size: float, seed: int) -> Indices:
    """A `subsample` of some of a table's rows. The `classes` are those of all its rows."""
    if size >= len(rows):
        return rows
    return rows[subsample(len(rows), None if classes is None else classes[rows], int(size), seed)]
