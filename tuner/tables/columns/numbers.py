"""Parsing numbers as people write them, and finding the huge ones that may mean no value."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner.engine.arrays import Array
from tuner.tables.columns.cells import Cells
from tuner.tables.columns.texts import TextMatcher
from tuner.tables.options import DecimalMark
from tuner.utils.rounding import counted

_CURRENCY = "[$€£¥₹₩₽]"
_GAP = " '\N{RIGHT SINGLE QUOTATION MARK}"

LARGEST_PLAUSIBLE = 1e30


def _pattern(decimal: str, grouping: str) -> str:
    point, mark = re.escape(decimal), f"[{grouping}{_GAP}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"  # or lakhs
    return rf"[-+]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?".replace(
        r"\d", "[0-9]"
    )


_MARKS = {"point": (".", ","), "comma": (",", ".")}


def parse_numbers(texts: "pd.Series[str]", decimal: DecimalMark) -> "pd.Series[float]":
    """Parse folded texts as numbers with this decimal mark, with NaN where that fails."""
    point, grouping = _MARKS[decimal]
    written = TextMatcher.of(texts)
    bare = (
        written.replace("\N{MINUS SIGN}", "-")
        .replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # accountants' negatives
        .replace(rf"^([-+]?){_CURRENCY} ?| ?(?:{_CURRENCY}|%)$", r"\1")
    )
    fits, values = bare.fullmatch(_pattern(point, grouping)), np.full(len(texts), np.nan)
    digits = bare.filter(fits).replace(f"[{grouping}{_GAP}+]", "").replace(f"[{point}]", ".")
    numbers = digits.floats().copy()
    # As an exponent, so that 7% is exactly the number that 0.07 is.
    if (is_percent := written.filter(fits).contains("%$") & ~digits.contains("e")).any():
        numbers[is_percent] = digits.filter(is_percent).replace("^(.+)$", r"\1e-2").floats()
    values[fits] = numbers
    values[written.fullmatch(r"[-+]?(?:inf|infinity|∞)")] = np.inf
    return pd.Series(values, texts.index, copy=False)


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
            infinite = counted(self.infinite, "infinite value")
            notes.append(f"Column {name!r} has {infinite}, read as missing.")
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
