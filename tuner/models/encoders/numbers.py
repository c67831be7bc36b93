"""Transformers that rescale and impute numbers, compress their tails and make splines of them."""

from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Features, Values
from tuner.models.encoders import Encoder

_ROWS_FOR_A_QUANTILE = 1000
_NARROW = 1e-3  # of its size, a spread that 32 bits would resolve into too few steps
_LARGEST = 1e30  # so that a sum of many still fits in 32 bits
_STRAIGHT = 3.0
"""`Tamed` is nearly linear within this many typical distances from a column's median."""
_MOST_DEVIATIONS = 6.0


def _sample(columns: Values) -> Values:
    return columns[:: 1 + len(columns) // _ROWS_FOR_A_QUANTILE]


def _quantiles(columns: Values, *shares: float) -> list[Values]:
    """Return quantiles of each column, ignoring NaN, far more quickly than `np.nanquantile`."""
    ordered, known = np.sort(columns, axis=0), (~np.isnan(columns)).sum(axis=0)  # NaN sorts last
    return [ordered[(known * share).astype(int), np.arange(len(known))] for share in shares]


def _typical_size(columns: Values) -> Values:
    """Return each column's median absolute value without its zeros, or 1 if it has no others."""
    (typical,) = _quantiles(np.where(columns != 0, np.abs(columns), np.nan), 0.5)
    return np.asarray(np.nan_to_num(typical, nan=1))


class WithinRange(Encoder):
    """Brings each column's typical size to about 1, and its largest values within 32 bits.

    Trees compute in 32 bits, and take values within 1e-7 of each other as equal. Scaling by a power
    of two changes no digit. Values that crowd far from zero, as Unix times do, are centred first.
    """

    def __init__(self, dtype: str = "float32") -> None:
        self.dtype = dtype

    def fit(self, X: Array | pd.DataFrame, y: object = None) -> Self:
        sample = _sample(np.asarray(X, dtype=float))
        low, middle, high = _quantiles(sample, 0.25, 0.5, 0.75)
        is_crowded = (low < high) & (high / 2 - low / 2 < _NARROW / 2 * np.abs(middle))
        self.centres_ = np.where(is_crowded, middle, 0)
        self.exponents_ = -np.frexp(_typical_size(sample - self.centres_))[1]
        return self

    def transform(self, X: Array | pd.DataFrame) -> Values:
        with np.errstate(over="ignore"):
            scaled = np.asarray(X, dtype=float) - self.centres_
            np.ldexp(scaled, self.exponents_, out=scaled)
        return np.asarray(scaled.clip(-_LARGEST, _LARGEST, out=scaled), dtype=self.dtype)


class Filled(Encoder):
    """Imputes each column's median, and adds a missing indicator for each column that had gaps."""

    def fit(self, X: Features, y: object = None) -> Self:
        self.medians_ = np.nan_to_num(_quantiles(_sample(X), 0.5)[0])
        self.has_gaps_ = np.isnan(X).any(axis=0)
        return self

    def transform(self, X: Features) -> Features:
        is_gap = np.isnan(X)
        return np.hstack([np.where(is_gap, self.medians_, X), is_gap[:, self.has_gaps_]])

    def _names(self, given: list[str]) -> list[str]:
        return [
            *given,
            *(f"{given[column]} is missing" for column in np.flatnonzero(self.has_gaps_)),
        ]


class Tamed(Encoder):
    """Compresses each column's long tails with arcsinh, and then standardises and clips it."""

    def fit(self, X: Features, y: object = None) -> Self:
        (self.medians_,) = _quantiles(_sample(X), 0.5)
        self.units_ = _STRAIGHT * _typical_size(_sample(X) - self.medians_)
        bent = self._bent(X)
        deviations = bent.std(axis=0, dtype=float)
        self.means_ = bent.mean(axis=0, dtype=float).astype("float32")
        self.deviations_ = np.where(deviations > 0, deviations, 1).astype("float32")
        return self

    def transform(self, X: Features) -> Features:
        standardised = (self._bent(X) - self.means_) / self.deviations_
        return np.asarray(standardised.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))

    def _bent(self, X: Features) -> Features:
        with np.errstate(over="ignore"):
            distances = (X - self.medians_) / self.units_
        return np.asarray(np.arcsinh(distances.clip(-_LARGEST, _LARGEST)))


class UnitRange(Encoder):
    """Brings each column to between 0 and 1. Unlike `MinMaxScaler`, it may be given no column."""

    def fit(self, X: Features, y: object = None) -> Self:
        self.lows_, self.widths_ = X.min(axis=0), np.ptp(X, axis=0)
        return self

    def transform(self, X: Features) -> Features:
        return np.asarray(((X - self.lows_) / np.where(self.widths_, self.widths_, 1)).clip(0, 1))


class Splines(Encoder):
    """Linear splines: each new column rises from -1/2 to 1/2 between two knots of an old one.

    The knots are quantiles of the different values, so that a column which is mostly zero still
    gets them all.
    """

    def __init__(self, knots: int) -> None:
        self.knots = knots

    def fit(self, X: Features, y: object = None) -> Self:
        pieces = []
        for column, values in enumerate(_sample(X).T):
            if len(distinct := np.unique(values)) > 2:
                places = np.linspace(0, len(distinct) - 1, self.knots + 2).round().astype(int)
                knots = distinct[np.unique(places)].tolist()
                pieces += [(column, *ends) for ends in pairwise(knots)]
        columns, self.lows_, self.highs_ = np.array(pieces, dtype="float32").reshape(-1, 3).T
        self.columns_ = columns.astype(int)
        return self

    def transform(self, X: Features) -> Features:
        ramps = X[:, self.columns_].clip(self.lows_, self.highs_)
        ramps -= self.lows_
        ramps /= self.highs_ - self.lows_
        ramps -= 0.5
        return np.asarray(ramps)

    def _names(self, given: list[str]) -> list[str]:
        return [f"{given[column]} (spline {k})" for k, column in enumerate(self.columns_)]
