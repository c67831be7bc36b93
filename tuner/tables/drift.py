"""Noticing that a column of numbers has moved far from where it was in training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array
from tuner.utils.rounding import rows_among

Range = tuple[float, float, float, float]
"""A column's lowest value, its 1st and 99th percentiles, and its highest value."""

_SAMPLED_ROWS = 5000
_FAR = 0.5
"""A value is far outside a range if it is beyond it by this share of the range's width."""
_FEWEST_VALUES = 20
"""With fewer values, neither a column's range nor its drift is reported."""


def ranges_of(frame: pd.DataFrame, names: list[str]) -> Iterator[tuple[str, Range]]:
    """Yield the name and the range of each of these numeric columns that has enough values."""
    for name in names:
        values = frame[name].to_numpy(float)
        if len(known := values[~np.isnan(values)]) >= _FEWEST_VALUES:
            usual = np.sort(known[:: 1 + len(known) // _SAMPLED_ROWS])
            low, high = usual[len(usual) // 100], usual[-1 - len(usual) // 100]
            yield name, (float(known.min()), float(low), float(high), float(known.max()))


class Drift:
    """Counts the values that lie outside their training range, over any number of batches."""

    def __init__(self, names: list[str], ranges: Array) -> None:
        """`ranges` has a `Range` for each name, which is all NaN for a column that has none."""
        self._names, self._ranges, self._rows = names, ranges, 0
        self._far, self._unusual, self._known = np.zeros((3, len(names)), dtype=int)
        self._first_far: dict[int, float] = {}

    def add(self, values: Array) -> None:
        """Count a batch, given as an array with one row for each column of the table."""
        lowest, low, high, highest = self._ranges.T[:, :, None]
        margin = _FAR * highest - _FAR * lowest
        is_far = (values < lowest - margin) | (values > highest + margin)
        far = is_far.sum(axis=1)
        for column in np.flatnonzero(far).tolist():
            self._first_far.setdefault(column, values[column, is_far[column].argmax()])
        self._rows += values.shape[1]
        self._far += far
        self._unusual += ((values < low) | (values > high)).sum(axis=1)
        self._known += (~np.isnan(values)).sum(axis=1)

    def notes(self) -> Iterator[str]:
        """Yield a note on each column that has values far outside its range, or has moved."""
        has_moved = (self._known >= _FEWEST_VALUES) & (self._unusual > self._known / 2)
        for column in np.flatnonzero(has_moved | (self._far > 0)).tolist():
            name, (lowest, low, high, highest) = self._names[column], self._ranges[column]
            if far := self._far[column]:
                yield (
                    f"Column {name!r} is far outside its training range of {lowest:.6g} to "
                    f"{highest:.6g} in {rows_among(far, self._rows)}, such as "
                    f"{self._first_far[column]:.6g}."
                )
            else:
                yield (
                    f"Column {name!r} has moved: {self._unusual[column]:,} of "
                    f"{self._known[column]:,} rows are outside {low:.6g} to {high:.6g}, where 98% "
                    "were in training."
                )
