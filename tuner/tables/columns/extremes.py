"""Numbers that nobody measured, but that programs fill a gap with."""

from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array
from tuner.tables.columns.cells import Cells

FAR_TOO_LARGE = 1e30


@dataclass(frozen=True)
class Extremes:
    """Those of several batches of a column add up."""

    infinite: int = 0
    huge: int = 0
    first_huge: str = ""

    def __add__(self, later: "Extremes") -> "Extremes":
        first = self.first_huge or later.first_huge
        return Extremes(self.infinite + later.infinite, self.huge + later.huge, first)

    def notes(self, name: str, filled_rows: int) -> list[str]:
        notes = []
        if self.infinite:
            notes.append(f"Column {name!r} has {self.infinite} infinite values, read as missing.")
        if 0 < self.huge < filled_rows:
            notes.append(
                f"{self.first_huge} in column {name!r}, which dwarfs its other values. If it means "
                "no value, name it with --missing."
            )
        return notes


def finite(cells: Cells, values: Array) -> tuple[Array, Extremes | None]:
    """The values with NaN for infinity, and what was extreme among them."""
    if not max(np.fmax.reduce(values), -np.fmin.reduce(values)) > FAR_TOO_LARGE:
        return values, None
    is_infinite = np.isinf(values)
    values = np.where(is_infinite, np.nan, values)
    huge = np.flatnonzero(np.abs(values) > FAR_TOO_LARGE)
    first = f"Line {cells.line_of(huge[0])} has {values[huge[0]]}" if len(huge) else ""
    return values, Extremes(int(is_infinite.sum()), len(huge), first)
