"""A file's cells before they are typed, and the search for its header."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tuner.errors import InputError
from tuner.tables.columns.cells import Cells
from tuner.tables.options import ReadingOptions
from tuner.tables.spelling import MISSING_ANYWHERE, fold

SAMPLE_ROWS = 200
"""How far down the header is looked for."""

_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?")

_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?(?: 00:00:00)?|\d\d?[./]\d\d?[./](?:\d\d)?\d\d")

UNCALCULATED = "(formula without a value)"
"""Stands in for such a cell of a workbook, which is a fault only if its column is needed."""

NumberedRow = tuple[int, Sequence[str]]
"""A line number, from 1, and that line's cells."""

SizeCheck = Callable[[int, int], None]
"""Raises if so many rows and columns are too many. It is called as soon as either is known."""


def any_size(rows: int, columns: int) -> None:
    pass


@dataclass(frozen=True)
class Source:
    """A file to read."""

    content: bytes
    options: ReadingOptions
    check_size: SizeCheck = any_size
    is_legacy: bool = False
    """Whether to read it as version 0.1 did, for a job or a model from then."""


@dataclass
class Grid:
    """A file's cells, column by column. A column is of numbers, durations or `large_string`."""

    header: list[str]
    columns: list[pa.ChunkedArray]
    lines: NDArray[np.int64]
    """Each row's line in the file, for messages."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    is_exact: bool = False
    """Whether a program stored just these rows, with their types, so that none is padding."""
    blank_lines: int = 0
    """How many lines among the rows hold nothing, not even separators, and so are no rows."""

    def cells(self, wanted: Mapping[str, str], missing: list[str], is_legacy: bool) -> list[Cells]:
        """Some columns, each under a name of the caller's and found by its name in the header."""
        arrays = dict(zip(self.header, self.columns, strict=True))
        if is_legacy:  # version 0.1 took a duration as its count of the file's own unit
            durations = [name for name in arrays if pa.types.is_duration(arrays[name].type)]
            arrays |= {name: arrays[name].cast(pa.int64()) for name in durations}
        # Where every column is text, the file's writer knew no types.
        has_numbers = not all(pa.types.is_large_string(array.type) for array in self.columns)
        return [
            Cells(name, arrays[found], self.lines, missing, self.is_exact and has_numbers)
            for name, found in wanted.items()
        ]


def filled(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(rows: list[NumberedRow], header_line: int | None) -> tuple[int, list[str]]:
    """Which of the first rows is the header, and a note on any text above it."""
    if header_line is not None:
        for index, (line, cells) in enumerate(rows):
            if line == header_line and filled(cells):
                return index, []
        raise InputError(f"Line {header_line} cannot be the header: it is empty or too far down.")
    counts = [filled(cells) for _, cells in rows]
    if not any(counts):
        raise InputError("The file is empty.")
    # A title fills a cell or two. A header fills as many as the data, but for an unnamed index.
    usual = Counter(count for count in counts if count >= min(2, max(counts))).most_common(1)[0][0]
    index = next(
        i
        for i, count in enumerate(counts)
        if count and count >= usual - (usual > 2 or _unnamed_first(rows[i][1]))
    )
    following = [cells for _, cells in rows[index + 1 :] if filled(cells)]
    if _is_data(rows[index][1], following):
        raise InputError(
            f"Line {rows[index][0]} holds values, not column names. Add a header, or if one of the "
            "lines is the header, give its number with --header-line."
        )
    if not any(counts[:index]):
        return index, []
    return index, [f"The header is on line {rows[index][0]}; the text above it was passed over."]


def _unnamed_first(cells: Sequence[str]) -> bool:
    return len(cells) == 2 and not cells[0].strip() and bool(cells[1].strip())


def _is_data(cells: Sequence[str], following: list[Sequence[str]]) -> bool:
    """Whether every cell of a supposed header is like the cells below it."""
    if list(cells) == [str(index) for index in range(len(cells))]:  # pandas's default names
        return False
    if _names_periods(cells, following):
        return False
    is_alike = False
    for index, cell in enumerate(cells):
        below = {fold(row[index]) for row in following if index < len(row)} - MISSING_ANYWHERE
        if fold(cell) in MISSING_ANYWHERE or not below:
            continue
        is_numeric = sum(bool(_NUMERIC.fullmatch(text)) for text in below) > len(below) / 2
        if fold(cell) in below or (is_numeric and _NUMERIC.fullmatch(fold(cell))):
            is_alike = True
        elif is_numeric or len(below) < len(following) / 2:  # unique words tell nothing
            return False
    return is_alike


def _names_periods(cells: Sequence[str], following: list[Sequence[str]]) -> bool:
    """Whether the numbers in a row are all different years or dates, unlike the rows below."""
    numeric = {i: fold(cell) for i, cell in enumerate(cells) if _NUMERIC.fullmatch(fold(cell))}
    if not numeric or len(set(numeric.values())) < len(numeric):
        return False

    def has_periods(row: Sequence[str]) -> bool:
        texts = [fold(row[i]) if i < len(row) else "" for i in numeric]
        return any(all(map(period.fullmatch, texts)) for period in (_YEAR, _DATE))

    if len(numeric) == 1:  # a lone 1950 among other whole numbers may well be one of them
        (index,) = numeric
        if any(row[index].strip().isdigit() for row in following if index < len(row)):
            return False
    return has_periods(cells) and sum(map(has_periods, following)) <= len(following) / 10
