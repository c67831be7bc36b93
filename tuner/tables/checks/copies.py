"""Finding duplicate and nearly duplicate rows, which would leak from one fold into another."""

from itertools import islice

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from tuner.engine.arrays import Indices

_MOST_EXPECTED_BY_CHANCE = 0.05
_MOST_ROWS_FOR_NEAR = 20_000
_NEIGHBOURS = 12
_DISTANCE_RATIO = 10.0


def copy_groups(frame: pd.DataFrame) -> Indices | None:
    """Return a group number for each row, which its copies share, or None if none has a copy."""
    first, second = np.concatenate([_exact_pairs(frame), _near_pairs(frame)], axis=1)
    if not len(first):
        return None
    links = scipy.sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(frame),) * 2)
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.intp)


def _exact_pairs(frame: pd.DataFrame) -> Indices:
    """Return pairs of equal rows as two arrays of indices, without those that chance explains."""
    hashes = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    _, firsts, pattern, counts = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    # A pattern that makes up much of the table is a kind of row, not a copied one.
    rows = np.flatnonzero((counts[pattern] > 1) & (counts[pattern] <= max(2, len(frame) / 20)))
    expected = np.full(len(rows), float(len(frame)))
    for _, values in frame.items() if len(rows) else ():
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        expected *= np.bincount(codes)[codes[rows]] / len(frame)
    # With a few coarse columns, equal rows are expected and are not copies.
    rows = rows[expected < _MOST_EXPECTED_BY_CHANCE * (counts[pattern[rows]] - 1)]
    return np.array([rows, firsts[pattern[rows]]])


def _near_pairs(frame: pd.DataFrame) -> Indices:
    """Return pairs of rows that differ by a little noise, as two arrays of indices.

    Such a row's nearest neighbours are far nearer to it than its next ones.
    """
    none = np.empty((2, 0), dtype=np.intp)
    if not 5 * _NEIGHBOURS <= len(frame) <= _MOST_ROWS_FOR_NEAR:
        return none
    numbers = frame.select_dtypes("number")
    names = (name for name in numbers if numbers[name].nunique() > len(frame) / 5)
    fine = numbers[list(islice(names, 50))]
    if fine.shape[1] < 4:
        return none
    ranks = fine.rank(pct=True).fillna(0.5).to_numpy()
    distances, neighbours = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(ranks).kneighbors()
    is_gap = distances[:, 1:] > _DISTANCE_RATIO * distances[:, :-1]
    rows, rank = np.nonzero(np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1])
    if len(np.unique(rows)) < len(frame) / 50:  # a few such gaps are chance
        return none
    return np.array([rows, neighbours[rows, rank]])
