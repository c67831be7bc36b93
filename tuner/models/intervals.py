"""A regression's prediction intervals, which follow each row.

`tuner.tuning.evaluation.conformal` learns these values from a model's misses. Saved models refer
to the classes by name.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array, Mask


def numbers_of(values: pd.Series, part: str | None = None) -> Array:
    """Return a column as numbers. A date gives its `part`, or else its days since 1970."""
    if part:
        return np.asarray(getattr(values.dt, part), dtype=float)
    if values.dtype.kind == "M":
        return np.asarray((values - pd.Timestamp("1970-01-01")) / pd.Timedelta(days=1), dtype=float)
    return values.to_numpy(float)


def words_of(values: pd.Series) -> list[str]:
    """Return each cell as text, which is empty for a missing one."""
    return list(map(str, values.to_numpy(dtype=object, na_value="")))


@dataclass(frozen=True)
class Curve:
    """A function that runs straight between its points, and level beyond them."""

    x: list[float]
    y: list[float]

    def at(self, x: Array) -> Array:
        return np.asarray(np.interp(x, self.x, self.y))


@dataclass(frozen=True)
class NumberEffect:
    """By what factor a column of numbers, or a `part` of a date, widens the interval."""

    column: str
    curve: Curve
    if_missing: float = 1.0
    part: str | None = None

    def of(self, X: pd.DataFrame) -> Array:
        numbers = numbers_of(X[self.column], self.part)
        return np.where(np.isnan(numbers), self.if_missing, self.curve.at(numbers))


@dataclass(frozen=True)
class CategoryEffect:
    """By what factor each category of a column widens the interval."""

    column: str
    factors: dict[str, float]

    def of(self, X: pd.DataFrame) -> Array:
        return np.array([self.factors.get(word, 1.0) for word in words_of(X[self.column])])


@dataclass(frozen=True)
class Widths:
    """How far the truth may lie below and above a prediction, for one kind of row.

    A row's scale is the usual `size` of a miss at its prediction, times its columns' `effects`.
    """

    size: Curve
    effects: list[NumberEffect | CategoryEffect]
    levels: list[float]
    below: list[float]
    """For each of the rising `levels`, in multiples of the row's scale. So is `above`."""
    above: list[float]

    def scales(self, predictions: Array, X: pd.DataFrame) -> Array:
        factors = [self.size.at(predictions), *(each.of(X) for each in self.effects)]
        return np.asarray(np.prod(factors, axis=0))

    def around(self, predictions: Array, X: pd.DataFrame, level: float) -> Array:
        """Return a low and a high end for each row."""
        scales, place = self.scales(predictions, X), np.searchsorted(self.levels, level - 1e-9)
        return predictions[:, None] + np.outer(scales, [-self.below[place], self.above[place]])


@dataclass(frozen=True)
class Later:
    """The rows that are later in this column than any that the model was fitted on."""

    column: str

    def memory(self, X: pd.DataFrame) -> frozenset[object]:
        return frozenset([np.nanmax(numbers_of(X[self.column]))])

    def of(self, X: pd.DataFrame, memory: frozenset[object]) -> Mask:
        return ~(numbers_of(X[self.column]) <= np.array(list(memory), dtype=float))


@dataclass(frozen=True)
class Unknown:
    """The rows whose values in these columns are none of those that the model was fitted on."""

    columns: list[str]

    def memory(self, X: pd.DataFrame) -> frozenset[object]:
        return frozenset(self._keys(X[self.columns].dropna().drop_duplicates()))

    def of(self, X: pd.DataFrame, memory: frozenset[object]) -> Mask:
        return np.array([key not in memory for key in self._keys(X)], dtype=bool)

    def _keys(self, X: pd.DataFrame) -> Iterator[tuple[str, ...]]:
        return zip(*(words_of(X[name]) for name in self.columns), strict=True)


@dataclass(frozen=True)
class Intervals:
    """The widths for rows like those that the model was fitted on, and for rows that are unlike."""

    usual: Widths
    unusual: list[tuple[Later | Unknown, Widths]] = field(default_factory=list)
    """A row gets the widths of the last of these that it belongs to."""
    floor: float = -math.inf
    are_whole: bool = False
    """Whether the target holds only whole numbers, so that an interval can end at one."""
    memories: tuple[frozenset[object], ...] = ()
    """What each of the `unusual` needs to know of the rows that the model was fitted on."""
    exposure: tuple[str, float] | None = None
    """Any column of exposure, and its largest known value. Beyond that, widths grow in step."""

    def knowing(self, X: pd.DataFrame) -> "Intervals":
        """Return these intervals for a model that was fitted on these rows."""
        return replace(self, memories=tuple(rows.memory(X) for rows, _ in self.unusual))

    @property
    def highest_level(self) -> float:
        return min(each.levels[-1] for each in [self.usual, *(w for _, w in self.unusual)])

    def around(self, predictions: Array, X: pd.DataFrame, level: float) -> Array:
        """Return a low and a high end for each row, which hold that share of the true values."""
        beyond = np.ones(len(X))
        if self.exposure:
            beyond = np.maximum(1, X[self.exposure[0]].to_numpy(float) / self.exposure[1])
        ends = self.usual.around(predictions / beyond, X, level)
        for (rows, widths), memory in zip(self.unusual, self.memories, strict=True):
            if (is_unusual := rows.of(X, memory)).any():
                ends[is_unusual] = widths.around(predictions / beyond, X, level)[is_unusual]
        low, high = np.maximum(ends * beyond[:, None], self.floor).T
        if self.are_whole:
            low, high = (
                np.minimum(np.ceil(low), predictions),
                np.maximum(np.floor(high), predictions),
            )
        return np.column_stack([low, high])
