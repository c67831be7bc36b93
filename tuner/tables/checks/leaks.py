"""Finding what leaks the target: columns that reproduce it, and rows that copy other rows."""

from collections.abc import Iterator, Mapping
from itertools import islice

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from tuner.engine.arrays import Indices, Values
from tuner.tables.options import Kind

_EXACT = 0.999
_MOST_TERMS = 8
_MOST_COLUMNS_FOR_SUMS = 300

_MOST_EXPECTED_BY_CHANCE = 0.05
_MOST_ROWS_FOR_NEAR = 20_000
_NEIGHBOURS = 12
_DISTANCE_RATIO = 10.0


class CentredTarget:
    """The target as a centred matrix: its numbers, or a column for each common class."""

    def __init__(self, y: Values, is_classes: bool) -> None:
        self.y, self.is_classes = y, is_classes
        commonest = np.argsort(-np.bincount(y))[:50] if is_classes else None
        matrix = (y[:, None] if commonest is None else y[:, None] == commonest).astype(float)
        self._centred = matrix - matrix.mean(axis=0)

    def explained_variance(self, codes: Indices) -> float:
        """Return the adjusted R² of predicting the target by its mean for each code."""
        counts = np.maximum(np.bincount(codes), 1)
        total = (self._centred**2).sum()
        between = sum(
            (np.bincount(codes, column) ** 2 / counts).sum() for column in self._centred.T
        )
        spare = len(codes) - len(counts)
        return (
            float(1 - (1 - between / total) * (len(codes) - 1) / spare)
            if spare > 0 and total
            else 0.0
        )

    def strength(self, codes: Indices) -> float:
        """Return how well the codes predict the target, from 0 to 1.

        For two classes this is the Gini coefficient, which a rare class does not shrink. Otherwise
        it is the explained variance.
        """
        positives, rows = int(self.y.sum()), len(self.y)
        is_coarse = codes.max() < min(positives, rows - positives) / 3  # else chance ranks well
        if not (self.is_classes and self.y.max() == 1 and is_coarse):
            return self.explained_variance(codes)
        hits, counts = np.bincount(codes, self.y), np.bincount(codes)
        rates = hits / counts
        # Of all pairs of a positive and a negative row: those ranked rightly, less the others.
        lead = hits @ np.sign(rates[:, None] - rates) @ (counts - hits)
        return float(lead / (positives * (rows - positives)))

    def autocorrelation(self, order: Indices, entities: Indices | None = None) -> float:
        """Return the correlation between consecutive rows in this order, within any `entities`."""
        ordered = self._centred[order]
        if entities is not None:
            means = pd.DataFrame(ordered).groupby(entities[order]).transform("mean").to_numpy()
            ordered = (ordered - means)[np.argsort(entities[order], kind="stable")]
        return float((ordered[1:] * ordered[:-1]).sum() / ((ordered**2).sum() or 1))


def reproducing_columns(
    frame: pd.DataFrame, kinds: Mapping[str, Kind], target: CentredTarget
) -> Iterator[tuple[list[str], str]]:
    """Yield each set of columns that reproduces the target, with a phrase that says how."""
    numbers = []
    for name in map(str, frame):
        if _is_recoding(frame[name], target):
            yield [name], "each value goes with one outcome"
        elif kinds[name] == "number" and not target.is_classes:
            if _is_rescaling(frame[name], target.y):
                yield [name], "it is the target on another scale"
            elif frame[name].isna().mean() < 0.2:
                numbers.append(name)
    while terms := _sum_that_gives(frame[numbers[:_MOST_COLUMNS_FOR_SUMS]], target.y):
        formula = " ".join(f"{'+' if sign > 0 else '-'} {name}" for name, sign in terms.items())
        yield list(terms), f"it equals {formula.removeprefix('+ ')}"
        numbers = [name for name in numbers if name not in terms]


def _is_recoding(values: pd.Series, target: CentredTarget) -> bool:
    """Return whether each of a column's repeated values goes with one value of the target."""
    codes, distinct = pd.factorize(values)
    is_known = codes >= 0
    if len(distinct) > len(values) / 4:  # values that hardly repeat go with one outcome by nature
        return False
    if target.explained_variance(codes + 1) >= _EXACT:
        return True
    return (
        is_known.mean() > 0.5
        and CentredTarget(target.y[is_known], target.is_classes).explained_variance(codes[is_known])
        >= _EXACT
    )


def _is_rescaling(values: "pd.Series[float]", y: Values) -> bool:
    """Return whether a column is a monotonic function of the target."""
    known = values.notna().to_numpy()
    x, y = values.to_numpy()[known], y[known]
    if known.mean() < 0.5 or not (np.ptp(x) and np.ptp(y)):
        return False
    # The rows are paired off first, which is far quicker and clears nearly every column.
    half = len(x) // 2
    agreements = np.sign(x[:half] - x[half : 2 * half]) * np.sign(y[:half] - y[half : 2 * half])
    if min((agreements > 0).sum(), (agreements < 0).sum()) > half / 10:
        return False
    # By ranks, so that a logarithm counts and one outlier does not.
    return bool(abs(np.corrcoef(rankdata(x), rankdata(y))[0, 1]) >= 0.9999)


def _sum_that_gives(frame: pd.DataFrame, y: Values) -> dict[str, int]:
    """Return the columns whose signed sum is the target in nearly every row, with their signs."""
    is_whole = frame.notna().all(axis=1).to_numpy()
    X, y = frame.to_numpy(float)[is_whole], y[is_whole]
    if X.shape[1] < 2 or len(X) < X.shape[1] + 10:
        return {}
    centred = X - X.mean(axis=0)
    scales = np.where(centred.any(axis=0), np.abs(centred).max(axis=0), 1)
    # Of columns that depend on each other, keep some that do not, or the weights would be shared.
    triangle, order = scipy.linalg.qr(centred / scales, mode="r", pivoting=True)
    basis = np.sort(order[: int((np.abs(triangle.diagonal()) > 1e-6).sum())])
    weights = (
        np.linalg.lstsq(centred[:, basis] / scales[basis], y - y.mean(), rcond=None)[0]
        / scales[basis]
    )
    is_term = np.abs(np.abs(weights) - 1) < 0.1
    columns, signs = basis[is_term], np.sign(weights[is_term])
    if not 2 <= len(columns) <= _MOST_TERMS:
        return {}
    rest = y - X[:, columns] @ signs
    if (np.abs(rest - np.median(rest)) <= 1e-3 * y.std()).mean() < 0.97:
        return {}
    return {
        str(frame.columns[column]): int(sign) for column, sign in zip(columns, signs, strict=True)
    }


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
