"""A file to read, its cells before they are typed, and the search for its header."""

import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tuner.engine.arrays import Array, Values
from tuner.errors import InputError
from tuner.tables.columns.cells import Cells
from tuner.tables.columns.texts import is_text, joined, lengths
from tuner.tables.options import ReadingOptions
from tuner.tables.spelling import MISSING_ANYWHERE, fold

SAMPLE_ROWS = 200
"""The header is looked for in this many rows at the top of a file."""

_NUMERIC = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*([eE][-+]?\d+)?")
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]{1,15}(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")

_YEAR = re.compile(r"(?:1[89]|2[01])\d\d")
_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d)?(?: 00:00:00)?|\d\d?[./]\d\d?[./](?:\d\d)?\d\d")

NumberedRow = tuple[int, Sequence[str]]
"""A line number, counted from 1, and that line's cells."""

_FIRST_BYTES = 4096
_BYTES_PER_NUMBER = 8
_FEWEST_STEPS, _STEPS_BEYOND_CHANCE = 2, 7
_FEWEST_ROWS_FOR_A_RANGE = 5


class SizeLimits(Protocol):
    """The service's limits on the size of a table."""

    def check_size(self, rows: int, columns: int) -> None:
        """Raise an `InputError` if a table may not have this many rows, columns or cells."""

    def check_unpacked(self, size: int) -> None:
        """Raise an `InputError` if a table may not unpack to this many bytes."""


@dataclass(frozen=True)
class Source:
    """A file to read, with the user's options and any limits on its size."""

    content: bytes
    options: ReadingOptions
    limits: SizeLimits | None = None
    saved_cells_only: bool = False
    """Whether a workbook's merged ranges stay unfilled and its formulas unchecked."""
    path: Path | None = None
    """The file's path if it stays on disk, in which case `content` is only its first bytes."""
    was_accepted: bool = False
    """Whether a job began with this file, so that its formulas' saved values are not doubted."""
    grid: "Grid | None" = None
    """The file's cells, if it has been split already."""

    @classmethod
    def on_disk(cls, path: Path, options: ReadingOptions) -> Self:
        """Refer to a file without loading it, so that it can be read in batches."""
        if not path.is_file():  # a pipe can be read only once
            return cls(path.read_bytes(), options)
        with path.open("rb") as file:
            return cls(file.read(_FIRST_BYTES), options, path=path)

    def open(self) -> BinaryIO:
        return self.path.open("rb") if self.path else io.BytesIO(self.content)

    def in_memory(self) -> Self:
        """Return the same file with all of its content loaded."""
        return replace(self, content=self.path.read_bytes(), path=None) if self.path else self

    def check_size(self, rows: int, columns: int) -> None:
        if self.limits:
            self.limits.check_size(rows, columns)

    def check_unpacked(self, size: int) -> None:
        if self.limits:
            self.limits.check_unpacked(size)


@dataclass
class Grid:
    """The untyped cells of a file or of a batch of its rows, column by column.

    A column holds numbers, durations, `TEXT` or `REPEATED_TEXT`. In the grid of a data frame, a
    column of numbers may be a NumPy array.
    """

    header: list[str]
    columns: list[pa.ChunkedArray]
    lines: NDArray[np.int64]
    """The line of the file on which each row is, for messages."""
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    is_exact: bool = False
    """Whether a program stored these rows with their types, so that no row is mere padding."""
    blank_lines: int = 0
    """The number of lines between the rows that hold nothing, not even separators."""
    has_formulas: bool = False
    """Whether a cell may be `UNCALCULATED`."""

    @classmethod
    def joined(cls, batches: Sequence["Grid"]) -> "Grid":
        """Concatenate batches of one file, in order."""
        parts = zip(*(batch.columns for batch in batches), strict=True)
        return replace(
            batches[-1],
            columns=[joined(list(column)) for column in parts],
            lines=np.concatenate([batch.lines for batch in batches]),
        )

    @property
    def unpacked_size(self) -> int:
        """The bytes that the cells would take if each held its own value, as in a data frame."""
        return sum(
            int(lengths(column).sum()) if is_text(column) else _BYTES_PER_NUMBER * len(column)
            for column in self.columns
        )

    def rows(self, start: int, stop: int) -> "Grid":
        if start == 0 and stop >= len(self.lines):
            return self
        columns = [column[start:stop] for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[start:stop])

    def cells(self, wanted: Mapping[str, str], missing: list[str]) -> list[Cells]:
        """Return some columns. `wanted` maps the name to give each to its name in the header."""
        arrays = dict(zip(self.header, self.columns, strict=True))
        # Where every column is text, the file's writer knew no types.
        stores_types = self.is_exact and any(
            isinstance(array, np.ndarray) or not is_text(array) for array in self.columns
        )
        return [
            Cells(name, as_arrow(arrays[found]), self.lines, missing, stores_types)
            for name, found in wanted.items()
        ]


def as_arrow(column: pa.ChunkedArray | Values) -> pa.ChunkedArray:
    if isinstance(column, np.ndarray):
        return pa.chunked_array([pa.array(column, from_pandas=True)])
    return column


def in_batches_of(rows: int, grids: Iterable[Grid]) -> Iterator[Grid]:
    """Yield the rows of the grids again in batches of this size. The last may be smaller."""
    waiting: list[Grid] = []
    for grid in grids:
        waiting.append(grid)
        if (count := sum(len(each.lines) for each in waiting)) >= rows:
            whole, end = Grid.joined(waiting), count - count % rows
            yield from (whole.rows(start, start + rows) for start in range(0, end, rows))
            waiting = [whole.rows(end, count)] if end < count else []
    if any(len(each.lines) for each in waiting):
        yield Grid.joined(waiting)


def filled(cells: Sequence[str]) -> int:
    """Count the cells that are not blank."""
    return len(cells) - list(map(str.strip, cells)).count("")


def find_header(rows: list[NumberedRow], header_line: int | None) -> tuple[int, list[str]]:
    """Return the index of the header among a file's first rows, and a note on any text above it."""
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
    following = [rows[i][1] for i in range(index + 1, len(rows)) if counts[i]]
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
    """Return whether every cell of a supposed header is like the cells below it."""
    if list(cells) == [str(index) for index in range(len(cells))]:  # pandas's default names
        return False
    if _names_periods(cells, following):
        return False
    is_alike, has_scale = False, _names_a_scale(cells, following)
    for index, cell in enumerate(cells):
        if has_scale and _number(cell) is not None:
            continue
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
    """Return whether the numbers in a row are distinct years or dates, unlike the rows below."""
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


def _names_a_scale(cells: Sequence[str], following: list[Sequence[str]]) -> bool:
    """Return whether a row's numbers go in even steps, as wavelengths do, unlike the rows below."""
    names = {i: number for i, cell in enumerate(cells) if (number := _number(cell)) is not None}
    if len(names) <= _FEWEST_STEPS or not _has_even_steps(np.array(list(names.values()))):
        return False
    below = np.array(
        [[_number(row[i]) if i < len(row) else None for i in names] for row in following], float
    )
    if not len(below) or sum(map(_has_even_steps, below)) > len(below) / 10:
        return False
    # A short run such as 1, 2, 3 may be a row of ratings, so it must differ in another way too.
    scale, rarely = np.array(list(names.values())), len(below) / 10
    is_only_whole_row = not (scale % 1).any() and (below % 1 == 0).all(axis=1).sum() <= rarely
    low, high = np.fmin.reduce(below), np.fmax.reduce(below)
    is_far = (scale < low - (high - low)) | (scale > high + (high - low))
    is_apart = len(below) >= _FEWEST_ROWS_FOR_A_RANGE and is_far.mean() > 0.5
    return bool(len(scale) > _STEPS_BEYOND_CHANCE or is_only_whole_row or is_apart)


def _has_even_steps(numbers: Array) -> bool:
    """Return whether the numbers are an arithmetic or a geometric progression."""
    scales = [numbers, np.log(numbers)] if (numbers > 0).all() else [numbers]
    return any(steps[0] != 0 and np.allclose(steps, steps[0]) for steps in map(np.diff, scales))


def _number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(cell.strip()) else None
