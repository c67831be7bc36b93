"""Finding infinite and huge numbers, which programs often write in place of a missing value."""

from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array
from tuner.tables.columns.cells import Cells

LARGEST_PLAUSIBLE = 1e30


@dataclass(frozen=True)
class ExtremeValues:
    """The counts of a column's infinite and huge values. Those of several batches can be added."""

    infinite: int = 0
    huge: int = 0
    first_huge: str = ""
    """The start of a message that names the first huge value and its line."""

    def __add__(self, later: "ExtremeValues") -> "ExtremeValues":
        first = self.first_huge or later.first_huge
        return ExtremeValues(self.infinite + later.infinite, self.huge + later.huge, first)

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


def finite(cells: Cells, values: Array) -> tuple[Array, ExtremeValues | None]:
    """Return the values with NaN for infinity, and the counts of any extreme ones."""
    if not max(np.fmax.reduce(values), -np.fmin.reduce(values)) > LARGEST_PLAUSIBLE:
        return values, None
    is_infinite = np.isinf(values)
    values = np.where(is_infinite, np.nan, values)
    huge = np.flatnonzero(np.abs(values) > LARGEST_PLAUSIBLE)
    first = f"Line {cells.line_of(huge[0])} has {values[huge[0]]}" if len(huge) else ""
    return values, ExtremeValues(int(is_infinite.sum()), len(huge), first)
