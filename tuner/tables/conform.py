"""Giving new rows the columns and types that a model was fitted on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[import-not-found]

from tuner.engine.arrays import Array, Values
from tuner.errors import InputError
from tuner.tables import legacy
from tuner.tables.categories import KnownCategories
from tuner.tables.columns.cells import Cells, without_marks
from tuner.tables.columns.dates import Clock
from tuner.tables.columns.inference import (
    Column,
    Notation,
    check_formulas,
    read_as,
    read_words,
    survey,
    takes_points_plainly,
    type_columns,
)
from tuner.tables.columns.numbers import LARGEST_PLAUSIBLE, ExtremeValues
from tuner.tables.drift import Drift, Range, ranges_of
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.reading.grid import Grid, Source
from tuner.tables.spelling import fold, match_columns
from tuner.tables.table import Table
from tuner.utils.rounding import rows_among

_NEARLY_ALL = 0.9
_NO_OPTIONS = ReadingOptions()


@dataclass
class Layout:
    """The input columns of a model, and how its training table wrote them.

    Saved models contain a layout, so its fields are plain values and its import path is fixed.
    """

    kinds: dict[str, Kind]
    categories: dict[str, list[str]]
    """The categories that each categorical column had in training."""
    notation: Notation
    missing: list[str]
    """The texts that the user named as marks of a missing value."""
    never_empty: list[str]
    # A model that version 0.1 saved lacks the fields below, and so gets these defaults.
    durations: tuple[tuple[str, Clock], ...] = ()
    """The columns that hold durations, each with what it means by 12:30."""
    mostly_filled: tuple[str, ...] = ()
    """The columns that had a value in more than half of the training rows."""
    zoned: tuple[str, ...] | None = None
    """The date columns whose times mostly named a time zone, or None if that is not known."""
    is_legacy: bool = True
    """Whether version 0.1 read the training table. `tuner.tables.legacy` has what differs."""
    ranges: tuple[tuple[str, Range], ...] = ()

    @classmethod
    def of(cls, table: Table, columns: list[str]) -> "Layout":
        """Describe these columns of a training table."""
        frame, kinds = table.frame, {name: table.kinds[name] for name in columns}
        categories = {
            name: list(frame[name].cat.categories) for name in columns if kinds[name] == "category"
        }
        filled = {name: 1 - np.mean(pd.isna(frame[name].array)) for name in columns}
        return cls(
            kinds,
            categories,
            table.notation,
            table.missing,
            never_empty=[name for name in columns if filled[name] == 1],
            durations=tuple(table.durations.items()),
            mostly_filled=tuple(name for name in columns if filled[name] > 0.5),
            zoned=table.zoned,
            is_legacy=False,
            ranges=tuple(ranges_of(frame, [name for name in columns if kinds[name] == "number"])),
        )

    def as_in_training(self, source: Source) -> Source:
        """Return the file, set to be split into cells as the model's training table was."""
        return legacy.with_saved_cells_only(source) if self.is_legacy else source

    def conform(self, grid: Grid, options: ReadingOptions | None = None) -> Table:
        """Type the model's columns, which are found by name in any order and among any others.

        The table's notes say what was guessed, and which columns the model can make little use of.
        """
        conformer = Conformer(self, options or _NO_OPTIONS)
        frame = conformer.typed(grid)
        notes, clocks = conformer.notes(), self.lookup.clocks
        return Table(frame, self.kinds, notes, conformer.notation, self.missing, clocks)

    @cached_property
    def lookup(self) -> "_Lookup":
        """The layout's indexes, which are built on first use and are not saved with a model."""
        return _Lookup(self)

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


class _Lookup:
    """Sets and indexes of a layout's fields, built once so that predicting one row is quick."""

    def __init__(self, layout: Layout) -> None:
        self.columns = pd.Index(list(layout.kinds))
        self.places = {name: place for place, name in enumerate(layout.kinds)}
        self.numbers = [name for name, kind in layout.kinds.items() if kind == "number"]
        self.others = [name for name, kind in layout.kinds.items() if kind != "number"]
        self.number_places = np.array([self.places[name] for name in self.numbers], dtype=np.intp)
        self.clocks, self.never_empty = dict(layout.durations), set(layout.never_empty)
        self.mostly_filled, ranges = set(layout.mostly_filled), dict(layout.ranges)
        self.ranges = np.reshape([ranges.get(name, [np.nan] * 4) for name in self.numbers], (-1, 4))
        self.categories = {name: KnownCategories(each) for name, each in layout.categories.items()}

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(set(names), key=self.places.__getitem__)


class Conformer:
    """Types the rows of one table as a layout says, either whole or batch after batch.

    It counts missing values, unseen categories and drift as it goes, and `notes` reports them.
    """

    def __init__(self, layout: Layout, options: ReadingOptions) -> None:
        self._layout, self._lookup, self._options = layout, layout.lookup, options
        self._missing = [*layout.missing, *options.missing]
        self.notation = layout.notation
        self._settled: dict[str, Column] = {}
        """The columns of numbers and dates whose notation has been decided, by name."""
        self._file_notes: list[str] = []
        self._rows = 0
        self._gaps, self._zoned_surpluses, self._unseen = (
            Counter[str](),
            Counter[str](),
            Counter[str](),
        )
        self._first_unseen: dict[str, str] = {}
        self._extremes: dict[str, ExtremeValues] = {}
        self._drift = Drift(self._lookup.numbers, self._lookup.ranges)

    def settle(self, batches: Iterable[Grid]) -> None:
        """Decide each column's notation from a whole file, so that its batches are read alike."""
        first, kinds = next(iter(batches)), self._layout.kinds
        found = self._found(first)
        wanted = {name: found[name] for name in kinds if kinds[name] in ("number", "date")}
        if first.has_formulas:
            for grid in batches:
                check_formulas(self._cells(grid, found))
        if wanted:
            survey(
                lambda: (self._cells(grid, wanted) for grid in batches),
                kinds,
                takes_points_plainly(self._options, first.separator, self._layout.notation),
                lambda all_cells: self._settle(all_cells, first.separator),
            )

    def typed(self, grid: Grid) -> pd.DataFrame:
        """Return the model's columns of these rows as a typed data frame."""
        if not (rows := len(grid.lines)):
            raise InputError("The table has no rows.")
        lookup, kinds, found = self._lookup, self._layout.kinds, self._found(grid)
        numbers, is_ready = self._stored_numbers(grid, found)
        unfilled = np.flatnonzero(~is_ready).tolist()
        rest = lookup.in_order([*lookup.others, *(lookup.numbers[index] for index in unfilled)])
        all_cells = self._cells(grid, {name: found[name] for name in rest})
        if grid.has_formulas:
            check_formulas(all_cells)
        unread = [cells for cells in all_cells if kinds[cells.name] in ("number", "date")]
        if self._settled:
            columns = [read_as(cells, self._settled[cells.name]) for cells in unread]
        else:
            columns = self._settle(unread, grid.separator, numbers[is_ready]) if unread else []
        values = {column.name: self._counted(column) for column in columns}
        for index in unfilled:
            numbers[index] = np.asarray(values.pop(lookup.numbers[index]))
        for cells in all_cells:
            if kinds[cells.name] == "category":
                values[cells.name] = self._categories(cells)
            elif kinds[cells.name] == "text":
                values[cells.name] = self._counted(read_words(cells, "text"))
        gaps = np.isnan(numbers).sum(axis=1)
        for index in np.flatnonzero(gaps).tolist():
            self._gaps[lookup.numbers[index]] += int(gaps[index])
        self._drift.add(numbers)
        self._rows, self._file_notes = self._rows + rows, grid.notes
        blocks = [(numbers, lookup.number_places)] if len(numbers) else []
        for name, array in values.items():
            block = array[None] if isinstance(array, np.ndarray) else array
            blocks.append((block, np.array([lookup.places[name]])))  # type: ignore[arg-type]
        return create_dataframe_from_blocks(blocks, pd.RangeIndex(rows), lookup.columns.view())  # type: ignore[no-any-return]

    def _found(self, grid: Grid) -> dict[str, str]:
        """Map each of the model's columns to its name in the grid, or raise if one is missing."""
        kinds = self._layout.kinds
        if len(found := match_columns(kinds, grid.header)) < len(kinds):
            missing = ", ".join(repr(name) for name in kinds if name not in found)
            raise InputError(f"The model needs the missing columns {missing}.")
        return found

    def _cells(self, grid: Grid, found: dict[str, str]) -> list[Cells]:
        if self._layout.is_legacy:
            grid = legacy.with_durations_as_counts(grid)
        return grid.cells(found, self._missing) if found else []

    def _stored_numbers(self, grid: Grid, found: dict[str, str]) -> tuple[Array, Values]:
        """Return an array with a row for each numeric column, and a mask of the rows it has filled.

        A column is filled here if a data frame holds it as numbers already. The others need
        parsing.
        """
        arrays, names = dict(zip(grid.header, grid.columns, strict=True)), self._lookup.numbers
        numbers = np.empty((len(names), len(grid.lines)))
        stored = [arrays[found[name]] for name in names]
        is_ready = np.array([type(array) is np.ndarray for array in stored], dtype=bool)
        if ready := list(compress(stored, is_ready.tolist())):
            block = np.concatenate(ready, dtype=float).reshape(len(ready), -1)
            numbers[is_ready] = without_marks(block, frozenset(map(fold, self._missing)))
            is_ready[is_ready] = ~(np.abs(block) > LARGEST_PLAUSIBLE).any(
                axis=1
            )  # those need a look
        return numbers, is_ready

    def _settle(
        self, all_cells: list[Cells], separator: str | None, stored: Array | None = None
    ) -> list[Column]:
        """Type these columns of numbers and dates, and keep their notation for later batches."""
        layout, clocks = self._layout, self._lookup.clocks
        columns, self.notation = type_columns(
            all_cells, layout.kinds, self._options, separator, layout.notation, clocks, stored
        )
        for column in columns:
            if column.clock and column.name not in clocks:
                raise InputError(
                    f"Column {column.name!r} holds durations or times of day, but the model was "
                    "fitted on plain numbers, whose unit it cannot know."
                )
        self._settled = {column.name: column for column in columns}
        return columns

    def _counted(self, column: Column) -> Values | ExtensionArray:
        """Return a column's values, after adding its gaps and extreme values to the counts."""
        name = column.name
        if column.extremes:
            self._extremes[name] = self._extremes.get(name, ExtremeValues()) + column.extremes
        if column.kind != "number":
            self._gaps[name] += int(np.count_nonzero(pd.isna(column.values)))
            self._zoned_surpluses[name] += column.zoned_surplus
        return column.values

    def _categories(self, cells: Cells) -> ExtensionArray:
        name, known = cells.name, self._lookup.categories[cells.name]
        codes, unseen = known.codes_of(cells)
        if unseen:
            self._first_unseen.setdefault(name, unseen[0])
            self._unseen[name] += int(np.count_nonzero(codes >= len(known.codes)))
        if gaps := int(np.count_nonzero(codes < 0)):
            self._gaps[name] += gaps
            if self._is_gap_a_word(name):
                codes[codes < 0] = known.codes["None"]
        return known.categorical(codes, unseen)

    def _is_gap_a_word(self, name: str) -> bool:
        """Return whether a gap in this column is the category None, which pandas reads as a gap."""
        known = self._lookup.categories.get(name)
        return known is not None and name in self._lookup.never_empty and "None" in known.codes

    def notes(self) -> list[str]:
        """Return the notes for the user about all the rows that have been typed so far."""
        notes, settled, in_order = list(self._file_notes), self._settled, self._lookup.in_order
        for name in settled:
            if name in self._extremes:
                notes += self._extremes[name].notes(name, self._rows - self._gaps[name])
            notes += settled[name].notes
        for name in in_order([*settled, *self._lookup.clocks.keys() & self._lookup.places.keys()]):
            notes += self._unit_notes(name) if self._gaps[name] < self._rows else []
        for name in in_order([*+self._gaps, *self._unseen]):
            notes += self._count_notes(name)
        return [*notes, *self._drift.notes()]

    def _unit_notes(self, name: str) -> Iterator[str]:
        if name in self._lookup.clocks and not (
            name in self._settled and self._settled[name].clock
        ):
            yield f"Column {name!r} held durations in training, so it is read as seconds."
        # Zones become UTC, so times with one and times without may be hours apart.
        zoned, is_zoned = self._layout.zoned, self._zoned_surpluses[name] > 0
        if zoned is not None and (name in zoned) != is_zoned:
            yield (
                f"The times in column {name!r} have {'a' if is_zoned else 'no'} zone, unlike those "
                "in training. Times without a zone are taken as UTC; if they are local, write both "
                "alike."
            )

    def _count_notes(self, name: str) -> Iterator[str]:
        rows, gaps = self._rows, self._gaps[name]
        if unseen := self._unseen[name]:
            yield (
                f"Column {name!r} has a category that the model never saw in "
                f"{rows_among(unseen, rows)}, such as {self._first_unseen[name][:60]!r}."
            )
        if not gaps or (gaps < rows and self._is_gap_a_word(name)):
            return
        counted = f"Column {name!r} is empty in {rows_among(gaps, rows)}"
        if name in self._lookup.never_empty:
            yield f"{counted}, and never was in training."
        elif gaps == rows or (name in self._lookup.mostly_filled and gaps >= _NEARLY_ALL * rows):
            yield f"{counted}."
