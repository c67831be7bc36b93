"""Finding the table within a file's cells, without rows of dashes, totals or empty padding."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from tuner.engine.arrays import Mask
from tuner.errors import InputError
from tuner.tables.columns.texts import is_blank
from tuner.tables.reading.grid import Grid, Source
from tuner.tables.spelling import distinct_names, fold, match_column, tidy

_TOTAL_LABELS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}


def without_empty_rows(grid: Grid) -> Grid:
    keep = ~_is_empty(grid)
    if keep.all():
        return replace(grid, blank_lines=0)
    columns = [column.filter(keep) for column in grid.columns]
    return replace(grid, columns=columns, lines=grid.lines[keep], blank_lines=0)


def _is_empty(grid: Grid) -> Mask:
    is_empty = np.ones(len(grid.lines), dtype=bool)
    for column in grid.columns:
        is_empty &= is_blank(column)
        if not is_empty.any():
            break
    return is_empty


class Outline:
    """An iterable of a file's batches, cut down to its table and given column names and notes.

    Empty rows inside the table stay. A last row that says Total is dropped, unless that word is
    among the `categories` of its column.
    """

    def __init__(
        self, batches: Iterable[Grid], source: Source, categories: Mapping[str, list[str]]
    ) -> None:
        self._batches = batches
        self._survey()
        self._drop_empty_rows_at_the_end()
        self._drop_row_of_dashes()
        source.check_size(self._stop - self._start, len(self._last.header))
        self._name_columns()
        if self._drop_total_row(categories):
            self._drop_empty_rows_at_the_end()
        self.rows = self._stop - self._start
        if not self.rows:
            raise InputError("The file has a header but no rows.")
        if empty := self.rows - self._filled_rows:
            self._notes.append(
                f"Rows with no values, predicted all the same: {empty}, from line "
                f"{self._first_empty_line}."
            )
        if self._last.blank_lines:
            self._notes.append(f"Blank lines, which are not rows: {self._last.blank_lines}.")

    def __iter__(self) -> Iterator[Grid]:
        for grid in self._trimmed():
            columns = [grid.columns[index] for index in self._kept]
            yield replace(grid, header=self.header, columns=columns, notes=self._notes)

    def _trimmed(self) -> Iterator[Grid]:
        first = 0
        for grid in self._batches:
            part = grid.rows(max(0, self._start - first), max(0, self._stop - first))
            first += len(grid.lines)
            if len(part.lines):
                yield part

    def _survey(self) -> None:
        """Go through the batches once, to count the rows and to find the last that have values."""
        self._start = self._stop = self._filled_rows = self._first_empty_line = 0
        self._ends = [0]
        """The number of rows up to and including each of the last two rows that have values."""
        for grid in self._batches:
            is_empty = _is_empty(grid)
            filled = np.flatnonzero(~is_empty)
            if is_empty.any() and not self._first_empty_line:
                self._first_empty_line = int(grid.lines[is_empty.argmax()])
            if len(filled):
                self._last_filled = grid, int(filled[-1])
            self._ends = [*self._ends, *(self._stop + 1 + filled[-2:]).tolist()][-2:]
            self._stop += len(grid.lines)
            self._filled_rows += len(filled)
            self._last = grid
        self._notes = list(self._last.notes)

    def _drop_empty_rows_at_the_end(self) -> None:
        """Drop the empty rows that spreadsheets write for cells that were only formatted."""
        end = max(self._start, self._ends[-1])
        if not self._last.is_exact and end < self._stop:
            self._notes.append(f"Empty rows at the end, passed over: {self._stop - end}.")
            self._stop = end

    def _drop_row_of_dashes(self) -> None:
        """Drop a first row that holds only dashes, such as a line under the header."""
        if self._stop < 2:
            return
        top, has_dashes = next(self._trimmed()), False
        for column in top.columns:
            if not isinstance(cell := column[0].as_py(), str) or cell.strip("-= "):
                return
            has_dashes |= bool(cell)
        if has_dashes:
            self._notes.append(f"Line {top.lines[0]} holds only dashes and was passed over.")
            self._start = 1
            self._filled_rows -= not _is_empty(top.rows(0, 1))[0]

    def _name_columns(self) -> None:
        """Give each column a distinct name, and drop those with neither a name nor a value."""
        names = list(map(tidy, self._last.header))
        unused = {index for index, name in enumerate(names) if not name}
        for grid in self._trimmed() if unused else []:
            if not (unused := {index for index in unused if is_blank(grid.columns[index]).all()}):
                break
        self._kept = [index for index in range(len(names)) if index not in unused]
        written = [names[index] or f"column {index + 1}" for index in self._kept]
        self.header = distinct_names(written)
        self._notes += [
            f"The header repeats {name!r}, so the later column is called {given!r}."
            for name, given in zip(written, self.header, strict=True)
            if name != given
        ]

    def _drop_total_row(self, categories: Mapping[str, list[str]]) -> bool:
        """Drop the last row if it holds totals, and return whether it did."""
        if self._ends[-1] != self._stop or self._stop - self._start < 2:
            return False
        (last, row), first = self._last_filled, self._kept[0]
        label = last.columns[first][row].as_py()
        if not isinstance(label, str) or fold(label).rstrip(":") not in _TOTAL_LABELS:
            return False
        column = match_column(self.header[0], categories)
        if column and fold(label) in map(fold, categories[column]):
            return False
        counts = (pc.sum(pc.equal(grid.columns[first], label)).as_py() for grid in self._trimmed())
        if sum(filter(None, counts)) > 1:  # it is one of the values
            return False
        self._notes.append(f"Line {last.lines[row]} holds totals and was passed over.")
        self._stop -= 1
        self._filled_rows -= 1
        self._ends.pop()
        return True
