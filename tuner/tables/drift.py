"""Noticing that a column of numbers has moved far from where it was in training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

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


def drift(name: str, seen: Range, column: pd.Series) -> str | None:
    """A note, if some rows are far outside the range, or most are outside its usual part."""
    (lowest, low, high, highest), values = seen, column.to_numpy(float)
    margin = _FAR * highest - _FAR * lowest
    if len(far := values[(values < lowest - margin) | (values > highest + margin)]):
        return (
            f"Column {name!r} is far outside its training range of {lowest:.6g} to {highest:.6g} "
            f"in {len(far):,} of {len(values):,} rows, such as {far[0]:.6g}."
        )
    unusual, known = ((values < low) | (values > high)).sum(), (~np.isnan(values)).sum()
    if known >= _FEWEST_VALUES and unusual > known / 2:
        return (
            f"Column {name!r} has moved: {unusual:,} of {known:,} rows are outside {low:.6g} to "
            f"{high:.6g}, where 98% were in training."
        )
    return None
