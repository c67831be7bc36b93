"""Reading a file as a typed table, describing that table, and reading rows to predict."""

import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from tuner.engine.arrays import Indices
from tuner.tables import reading
from tuner.tables.columns.cells import Cells
from tuner.tables.columns.dates import Clock
from tuner.tables.columns.inference import (
    ROWS_FOR_THREADS,
    Column,
    Notation,
    UnreadableCellsError,
    check_formulas,
    type_columns,
)
from tuner.tables.frames import Frame, parquet_of
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.outline import Outline, without_empty_rows
from tuner.tables.reading.grid import Grid, Source
from tuner.tables.spelling import find_column, match_column, match_columns
from tuner.utils.rounding import rounded

FRAME_NAME = "frame.parquet"
"""The file name under which a data frame is stored."""

_TOP_VALUES = 5


@dataclass
class Table:
    """A data frame whose columns each have a kind, with what was learned of the file's notation."""

    frame: pd.DataFrame
    kinds: dict[str, Kind]
    notes: list[str]
    """Messages for the user about whatever was passed over, merged or guessed."""
    notation: Notation
    missing: list[str]
    """The texts that the user named as marks of a missing value."""
    durations: dict[str, Clock]
    """The numeric columns that hold durations in seconds, each with what it means by 12:30."""
    zoned: tuple[str, ...] = ()
    """The date columns whose times mostly name a time zone."""
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each column that could hold classes, how the file wrote the words that were tidied."""
    positions: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """Where each row is among the file's rows, of which the empty ones were left out."""


def read_table(source: Source, kinds: Mapping[str, Kind] | None = None) -> Table:
    """Read a file and type its columns.

    A stored job passes the `kinds` that it began with, so that no later release changes them.
    """
    source = replace(source, was_accepted=bool(kinds))
    (grid, positions), options = read_filled_rows(source, {}), source.options
    if kinds:  # the job's names for the columns may still have a workbook's escapes
        names = {found: name for name, found in match_columns(kinds, grid.header).items()}
        grid.header = [names.get(name, name) for name in grid.header]
    named: dict[str, Kind] = {find_column(name, grid.header): "number" for name in options.number}
    named |= {find_column(name, grid.header): "category" for name in options.category}
    cells = grid.cells({name: name for name in grid.header}, options.missing)
    for column in cells if grid.is_exact else []:
        column.is_na_a_word = column.has_na_among_codes  # such a file has nulls for its gaps
    if grid.has_formulas:
        check_formulas([column for column in cells if named.get(column.name) != "category"])
    columns, notation = type_columns(cells, kinds or named, options, grid.separator)
    return Table(
        pd.DataFrame({column.name: column.values for column in columns}, copy=False),
        {column.name: column.kind for column in columns},
        grid.notes + [note for column in columns for note in column.all_notes],
        notation,
        options.missing,
        {column.name: column.clock for column in columns if column.clock},
        tuple(column.name for column in columns if column.zoned_surplus > 0),
        {
            each.name: each.as_written(is_padded=not grid.is_exact)
            for each, column in zip(cells, columns, strict=True)
            if _could_be_classes(each, column)
        },
        positions,
    )


def read_filled_rows(source: Source, categories: Mapping[str, list[str]]) -> tuple[Grid, Indices]:
    """Read the rows that have any value, with their positions among those of `read_grid`."""
    whole = reading.split(source)
    filled = without_empty_rows(whole)
    (grid,) = Outline([filled], source, categories)
    rows_of_dashes = int(grid.lines[0] != filled.lines[0])
    return grid, np.searchsorted(whole.lines, grid.lines) - rows_of_dashes


def _could_be_classes(cells: Cells, column: Column) -> bool:
    return column.kind == "category" or (column.kind == "text" and not cells.has_varied_head)


def read_grid(source: Source, categories: Mapping[str, list[str]] | None = None) -> Grid:
    """Read the cells of rows to predict. Empty rows stay, so that predictions line up with them.

    A last row that says Total is kept if that word is among the model's `categories`.
    """
    (grid,) = Outline([reading.split(source)], source, categories or {})
    return grid


@dataclass(frozen=True)
class TableFile:
    """The name and the content of a file, and the typed table that it holds."""

    name: str
    source: Source
    table: Table

    @classmethod
    def read(
        cls,
        name: str,
        source: Source,
        unused: Collection[str] = (),
        kinds: Mapping[str, Kind] | None = None,
    ) -> "TableFile":
        """Read a file.

        An `unused` column with unreadable cells is read as categories, not refused.
        """
        try:
            return cls(name, source, read_table(source, kinds))
        except UnreadableCellsError as error:
            harmless = [found for given in unused if (found := match_column(given, error.columns))]
            if set(harmless) <= set(source.options.category):
                raise
        options = source.options.model_copy(
            update={"category": [*source.options.category, *harmless]}
        )
        return cls.read(name, replace(source, options=options), unused)


def name_and_content(table: Frame | str | os.PathLike[str]) -> tuple[str, bytes]:
    """Return the name and the bytes of a file, or those of a data frame saved as Parquet."""
    if isinstance(table, str | os.PathLike):
        return Path(table).name, Path(table).read_bytes()
    return FRAME_NAME, parquet_of(table)


class ColumnDescription(BaseModel):
    """The kind of one column, with its counts and its range or commonest values."""

    name: str
    kind: Kind
    missing: int
    distinct: int
    min: float | str | None = None
    max: float | str | None = None
    top: list[str] | None = Field(default=None, description="The commonest values.")

    @property
    def values(self) -> str:
        """The column's range or its commonest values, as text for a listing."""
        if self.min is None:
            return ", ".join(self.top or [])
        return f"{rounded(self.min)} to {rounded(self.max)}"


class TableDescription(BaseModel):
    """The size and the columns of a table as it was read."""

    name: str
    rows: int
    columns: list[ColumnDescription]
    notes: list[str] = Field(description="Whatever was passed over, merged or guessed.")

    @classmethod
    def of(cls, name: str, table: Table) -> "TableDescription":
        values = [column for _, column in table.frame.items()]
        with ThreadPoolExecutor() as threads:  # sorting works without the GIL
            each = threads.map if len(table.frame) >= ROWS_FOR_THREADS else map
            columns = list(each(_describe, table.kinds, table.kinds.values(), values))
        return cls(name=name, rows=len(table.frame), columns=columns, notes=table.notes)


def describe_file(
    name: str, source: Source, unused: list[str]
) -> tuple[TableDescription, ReadingOptions]:
    """Read a file, and return its description with the options that it took to read it."""
    file = TableFile.read(name, source, unused)
    return TableDescription.of(name, file.table), file.source.options


def _describe(name: str, kind: Kind, values: pd.Series) -> ColumnDescription:
    missing = int(np.count_nonzero(pd.isna(values.values)))
    column = ColumnDescription(name=name, kind=kind, missing=missing, distinct=0)
    if kind == "text":
        column.distinct = values.nunique()
    elif kind == "category":
        counts = values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        column.distinct, column.top = len(counts), list(counts.index[:_TOP_VALUES])
    elif column.missing < len(values):
        ordered = np.sort(values.to_numpy())[: len(values) - column.missing]  # gaps sort last
        column.distinct = int((ordered[1:] != ordered[:-1]).sum()) + 1
        ends = ordered[[0, -1]]
        column.min, column.max = map(float, ends) if kind == "number" else map(_iso_date, ends)
    return column


def _iso_date(moment: np.datetime64) -> str:
    return str(pd.Timestamp(moment).isoformat()).removesuffix("T00:00:00")
