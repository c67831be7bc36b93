"""Noticing that a column of numbers has moved far from where it was in training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array

Range = tuple[float, float, float, float]
"""The lowest value, the 1st and the 99th percentile, and the highest."""

_SAMPLED_ROWS = 5000
_FAR = 0.5
"""Beyond the range by this share of its width."""
_FEWEST_VALUES = 20
"""Fewer show neither what a column's range is nor that it has moved."""


def ranges_of(frame: pd.DataFrame, names: list[str]) -> Iterator[tuple[str, Range]]:
    for name in names:
        values = frame[name].to_numpy(float)
        if len(known := values[~np.isnan(values)]) >= _FEWEST_VALUES:
            usual = np.sort(known[:: 1 + len(known) // _SAMPLED_ROWS])
            low, high = usual[len(usual) // 100], usual[-1 - len(usual) // 100]
            yield name, (float(known.min()), float(low), float(high), float(known.max()))


class Drift:
    """Counts through batches of rows, all columns at once."""

    def __init__(self, names: list[str], ranges: Array) -> None:
        """`ranges` has a `Range` for each name, of NaN if it has none."""
        self._names, self._ranges, self._rows = names, ranges, 0
        self._far, self._unusual, self._known = np.zeros((3, len(names)), dtype=int)
        self._first_far: dict[int, float] = {}

    def add(self, values: Array) -> None:
        """`values` has a row for each column."""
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
        """Where some rows are far outside the range, or most are outside its usual part."""
        has_moved = (self._known >= _FEWEST_VALUES) & (self._unusual > self._known / 2)
        for column in np.flatnonzero(has_moved | (self._far > 0)).tolist():
            name, (lowest, low, high, highest) = self._names[column], self._ranges[column]
            if far := self._far[column]:
                yield (
                    f"Column {name!r} is far outside its training range of {lowest:.6g} to "
                    f"{highest:.6g} in {far:,} of {self._rows:,} rows, such as "
                    f"{self._first_far[column]:.6g}."
                )
            else:
                yield (
                    f"Column {name!r} has moved: {self._unusual[column]:,} of "
                    f"{self._known[column]:,} rows are outside {low:.6g} to {high:.6g}, where 98% "
                    "were in training."
                )
