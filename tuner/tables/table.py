"""From a file's bytes to a typed table."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tuner.engine.arrays import Mask
from tuner.errors import InputError
from tuner.tables import reading
from tuner.tables.columns.durations import Clock
from tuner.tables.columns.inference import Notation, check_formulas, type_columns
from tuner.tables.options import Kind
from tuner.tables.reading.grid import Grid, SizeCheck, Source
from tuner.tables.spelling import distinct_names, find_column, fold, match_column, tidy

_TOTAL_LABELS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"}


@dataclass
class Table:
    frame: pd.DataFrame
    kinds: dict[str, Kind]
    notes: list[str]
    """Whatever was passed over, merged or guessed."""
    notation: Notation
    missing: list[str]
    """The further marks of a missing value that it was read with."""
    durations: dict[str, Clock]
    """The columns of numbers that are seconds."""
    zoned: tuple[str, ...] = ()
    """The columns of times that mostly name a zone."""


def read_table(source: Source, kinds: Mapping[str, Kind] | None = None) -> Table:
    """A stored job passes the `kinds` that it began with, so that no later rule changes them."""
    grid, options = reading.split(source), source.options
    _keep_rows(grid, ~_is_empty(grid))
    _tidy_up(grid, source.check_size)
    _drop_total_row(grid, {})
    named: dict[str, Kind] = {find_column(name, grid.header): "number" for name in options.number}
    named |= {find_column(name, grid.header): "category" for name in options.category}
    cells = grid.cells({name: name for name in grid.header}, options.missing, source.is_legacy)
    for column in cells if grid.is_exact and not source.is_legacy else []:
        column.is_na_a_word = column.has_na_among_codes  # such a file has nulls for its gaps
    check_formulas([column for column in cells if named.get(column.name) != "category"])
    columns, notation = type_columns(cells, kinds or named, options, grid.separator)
    return Table(
        pd.DataFrame({column.name: column.values for column in columns}, copy=False),
        {column.name: column.kind for column in columns},
        grid.notes + [note for column in columns for note in column.notes],
        notation,
        options.missing,
        {column.name: column.clock for column in columns if column.clock},
        tuple(column.name for column in columns if column.is_zoned),
    )


def read_grid(source: Source, categories: Mapping[str, list[str]] | None = None) -> Grid:
    """Rows to predict, not yet typed. Empty ones stay, so that predictions line up with them.

    A last row that says Total is a row like any other if that is among the model's `categories`.
    """
    grid = reading.split(source)
    _drop_empty_rows_at_the_end(grid)
    _tidy_up(grid, source.check_size)
    _drop_total_row(grid, categories or {})
    _drop_empty_rows_at_the_end(grid)  # those above a total
    if len(empty := grid.lines[_is_empty(grid)]):
        grid.notes.append(
            f"Rows with no values, predicted all the same: {len(empty)}, from line {empty[0]}."
        )
    if grid.blank_lines:
        grid.notes.append(f"Blank lines, which are not rows: {grid.blank_lines}.")
    return grid


def _tidy_up(grid: Grid, check_size: SizeCheck) -> None:
    _drop_row_of_dashes(grid)
    check_size(len(grid.lines), len(grid.header))
    if not len(grid.lines):
        raise InputError("The file has a header but no rows.")
    _name_columns(grid)


def _is_blank(array: pa.ChunkedArray) -> Mask:
    if not pa.types.is_large_string(array.type):
        return np.asarray(array.is_null())
    is_blank = pc.equal(pc.utf8_trim_whitespace(array), "").fill_null(True)
    return np.asarray(is_blank)


def _keep_rows(grid: Grid, keep: Mask) -> None:
    if not keep.all():
        grid.columns = [column.filter(keep) for column in grid.columns]
        grid.lines = grid.lines[keep]


def _is_empty(grid: Grid) -> Mask:
    is_empty = np.ones(len(grid.lines), dtype=bool)
    for column in grid.columns:
        is_empty &= _is_blank(column)
        if not is_empty.any():
            break
    return is_empty


def _drop_empty_rows_at_the_end(grid: Grid) -> None:
    """Spreadsheets write those for cells that were only ever formatted."""
    is_after_the_end = np.logical_and.accumulate(_is_empty(grid)[::-1])[::-1]
    if not grid.is_exact and is_after_the_end.any():
        grid.notes.append(f"Empty rows at the end, passed over: {is_after_the_end.sum()}.")
        _keep_rows(grid, ~is_after_the_end)


def _drop_row_of_dashes(grid: Grid) -> None:
    """A rule under the header, or a row of units that has none."""
    firsts = [column[0].as_py() for column in grid.columns if len(column) > 1]
    if all(isinstance(cell, str) and not cell.strip("-= ") for cell in firsts) and any(firsts):
        grid.notes.append(f"Line {grid.lines[0]} holds only dashes and was passed over.")
        _keep_rows(grid, grid.lines != grid.lines[0])


def _name_columns(grid: Grid) -> None:
    named = [
        (tidy(name) or f"column {index + 1}", column)
        for index, (name, column) in enumerate(zip(grid.header, grid.columns, strict=True))
        if tidy(name) or not _is_blank(column).all()
    ]
    written, grid.columns = [name for name, _ in named], [column for _, column in named]
    grid.header = distinct_names(written)
    grid.notes += [
        f"The header repeats {name!r}, so the later column is called {given!r}."
        for name, given in zip(written, grid.header, strict=True)
        if name != given
    ]


def _drop_total_row(grid: Grid, categories: Mapping[str, list[str]]) -> None:
    first = grid.columns[0]
    label = first[-1].as_py()
    if not isinstance(label, str) or fold(label).rstrip(":") not in _TOTAL_LABELS:
        return
    column = match_column(grid.header[0], categories)
    if column and fold(label) in map(fold, categories[column]):
        return
    if pc.sum(pc.equal(first, label)).as_py() == 1 < len(first):  # else it is one of the values
        grid.notes.append(f"Line {grid.lines[-1]} holds totals and was passed over.")
        _keep_rows(grid, grid.lines != grid.lines[-1])
