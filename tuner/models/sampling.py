"""Sampling a table's rows, for work that would take too long on all of them."""

import numpy as np

from tuner.engine.arrays import Indices

_ROWS_OF_EACH_CLASS = 50
"""A sample gets this many rows of each class where it can, which puts ten in each of five folds."""


def subsample(rows: int, classes: Indices | None, size: int, seed: int) -> Indices:
    """Return the sorted indices of `size` random rows, plus up to half as many for rare classes."""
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
    """Return a `subsample` of some of a table's rows. The `classes` are those of all its rows."""
    if size >= len(rows):
        return rows
    return rows[subsample(len(rows), None if classes is None else classes[rows], int(size), seed)]
