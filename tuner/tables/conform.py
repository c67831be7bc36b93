"""Giving new rows the columns and types that a model was fitted on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tuner.errors import InputError
from tuner.tables.columns.cells import Cells
from tuner.tables.columns.durations import Clock
from tuner.tables.columns.inference import Column, Notation, check_formulas, type_columns
from tuner.tables.drift import Range, drift, ranges_of
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.reading.grid import Grid
from tuner.tables.spelling import FLAGS, fold, match_column
from tuner.tables.table import Table

_NEARLY_ALL = 0.9


@dataclass
class Layout:
    """A model's input columns. Saved models hold one, so it keeps to plain values."""

    kinds: dict[str, Kind]
    categories: dict[str, list[str]]
    notation: Notation
    missing: list[str]
    never_empty: list[str]
    # Files of version 0.1 lack the fields below, and so get these defaults.
    durations: tuple[tuple[str, Clock], ...] = ()
    mostly_filled: tuple[str, ...] = ()
    zoned: tuple[str, ...] | None = None
    is_legacy: bool = True
    """Whether it was fitted on a table as version 0.1 read it."""
    ranges: tuple[tuple[str, Range], ...] = ()

    @classmethod
    def of(cls, table: Table, columns: list[str], is_legacy: bool = False) -> "Layout":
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
            is_legacy=is_legacy,
            ranges=tuple(ranges_of(frame, [name for name in columns if kinds[name] == "number"])),
        )

    def conform(self, grid: Grid, options: ReadingOptions | None = None) -> Table:
        """The layout's columns, found by name in any order and among any others.

        The notes say what was guessed, and which columns the model can make little use of.
        """
        options = options or ReadingOptions()
        if not len(grid.lines):
            raise InputError("The table has no rows.")
        matches = {name: match_column(name, grid.header) for name in self.kinds}
        found = {name: match for name, match in matches.items() if match is not None}
        if missing := [name for name in self.kinds if name not in found]:
            raise InputError(
                f"The model needs the missing columns {', '.join(map(repr, missing))}."
            )
        all_cells = grid.cells(found, [*self.missing, *options.missing], self.is_legacy)
        check_formulas(all_cells)
        others = [cells for cells in all_cells if cells.name not in self.categories]
        clocks = dict(self.durations)
        columns, notation = type_columns(
            others, self.kinds, options, grid.separator, self.notation, clocks
        )
        values = {column.name: column.values for column in columns}
        notes = grid.notes + [note for column in columns for note in column.notes]
        for column in columns:
            notes += self._check_unit(column) + self._check_zone(column)
        for cells in all_cells:
            if cells.name in self.categories:
                values[cells.name] = self._categories(cells, notes)
            else:
                notes += self._gaps(cells.name, values[cells.name])
        notes += filter(None, (drift(name, seen, values[name]) for name, seen in self.ranges))
        frame = pd.DataFrame({name: values[name] for name in self.kinds}, copy=False)
        return Table(frame, self.kinds, notes, notation, self.missing, clocks)

    def _check_unit(self, column: Column) -> list[str]:
        was_duration = column.name in dict(self.durations)
        if column.clock and not was_duration:
            raise InputError(
                f"Column {column.name!r} holds durations or times of day, but the model was fitted "
                "on plain numbers, whose unit it cannot know."
            )
        if was_duration and not column.clock and column.values.notna().any():
            return [f"Column {column.name!r} held durations in training, so it is read as seconds."]
        return []

    def _check_zone(self, column: Column) -> list[str]:
        """Zones become UTC, so times with one and times without may be hours apart."""
        if self.zoned is None or (column.name in self.zoned) == column.is_zoned:
            return []
        how = "have a zone, unlike those" if column.is_zoned else "have no zone, unlike those"
        message = (
            f"The times in column {column.name!r} {how} in training. Times without a zone are "
            "taken as UTC; if they are local, write both alike."
        )
        return [message] if column.values.notna().any() else []

    def _categories(self, cells: Cells, notes: list[str]) -> pd.Series:
        name, known = cells.name, self.categories[cells.name]
        cells.is_na_a_word = "NA" in known
        spelled = as_known(cells.tidy, known)
        values = cells.spread(spelled)
        if len(new := spelled[~spelled.isin(known)]):
            notes.append(
                f"Column {name!r} has a category that the model never saw in "
                f"{cells.rows_with(new):,} of {len(values):,} rows, such as {new.iloc[0][:60]!r}."
            )
        if name in self.never_empty and "None" in known:  # pandas reads this word as a gap
            notes += self._gaps(name, values) if values.isna().all() else []
            return values.astype("str").fillna("None").astype("category")
        notes += self._gaps(name, values)
        return values

    def _gaps(self, name: str, values: pd.Series) -> list[str]:
        gaps = int(values.isna().sum())
        counted = f"Column {name!r} is empty in {gaps:,} of {len(values):,} rows"
        if gaps and name in self.never_empty:
            return [f"{counted}, and never was in training."]
        has_emptied = name in self.mostly_filled and gaps >= _NEARLY_ALL * len(values)
        return [f"{counted}."] if gaps == len(values) or has_emptied else []


def as_known(texts: "pd.Series[str]", known: list[str]) -> pd.Series:
    """Each text in the spelling that the model knows. An unseen one stays as it is."""
    exact, by_word = set(known), {_word(category): category for category in known}
    by_flag = {FLAGS.get(word): category for word, category in by_word.items()}
    if by_flag.keys() == {0, 1} and len(known) == 2:  # True is also written 1, and yes
        by_word = {word: by_flag[flag] for word, flag in FLAGS.items()}
    spelled = texts.map(lambda text: text if text in exact else by_word.get(_word(text), text))
    return spelled.astype("str").astype("category")


def _word(text: str) -> str:
    # pandas reads a column of codes such as 007 as numbers, and they must still match.
    word = fold(text).removesuffix(".")
    digits = word.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdigit() else word
