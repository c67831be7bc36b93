"""Measuring how much a column says about the target, and finding those that reproduce it."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import scipy.linalg
from scipy.stats import rankdata

from tuner.engine.arrays import Indices, Values
from tuner.tables.options import Kind

_EXACT = 0.999
_MOST_TERMS = 8
_MOST_COLUMNS_FOR_SUMS = 300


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
