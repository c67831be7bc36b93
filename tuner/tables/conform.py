"""Giving new rows the columns and types that a model was fitted on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tuner.errors import InputError
from tuner.tables.cells import Cells
from tuner.tables.columns import Notation, type_columns
from tuner.tables.grid import Grid
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.spelling import fold, match_column
from tuner.tables.table import Table


@dataclass
class Layout:
    """A model's input columns. Saved models hold one, so it keeps to plain values."""

    kinds: dict[str, Kind]
    categories: dict[str, list[str]]
    notation: Notation
    missing: list[str]
    never_empty: list[str]

    @classmethod
    def of(cls, table: Table, columns: list[str], reading: ReadingOptions) -> "Layout":
        kinds = {name: table.kinds[name] for name in columns}
        words = {name: table.frame[name] for name in columns if kinds[name] == "category"}
        categories = {name: list(values.cat.categories) for name, values in words.items()}
        never_empty = [name for name, values in words.items() if values.notna().all()]
        return cls(kinds, categories, table.notation, reading.missing, never_empty)

    def conform(self, grid: Grid, options: ReadingOptions | None = None) -> pd.DataFrame:
        """The layout's columns, found by name in any order and among any others."""
        options = options or ReadingOptions()
        arrays = dict(zip(grid.header, grid.columns, strict=True))
        found = {name: match_column(name, grid.header) for name in self.kinds}
        if missing := [name for name, match in found.items() if match is None]:
            raise InputError(
                f"The model needs the missing columns {', '.join(map(repr, missing))}."
            )
        cells = [
            Cells(name, arrays[match or ""], grid.lines, [*self.missing, *options.missing])
            for name, match in found.items()
        ]
        columns, _ = type_columns(cells, self.kinds, options, grid.separator, self.notation)
        frame = pd.DataFrame({column.name: column.values for column in columns}, copy=False)
        for column in cells:
            if column.name in self.categories:
                frame[column.name] = column.spread(
                    _as_known(column.tidy, self.categories[column.name])
                )
        for name in self.never_empty:
            if "None" in self.categories[name]:  # pandas reads this word as a gap
                frame[name] = frame[name].astype("str").fillna("None").astype("category")
        return frame


def _as_known(texts: "pd.Series[str]", known: list[str]) -> "pd.Series[Any]":
    """Each text in the spelling that the model knows. An unseen one stays as it is."""
    exact, by_word = set(known), {_word(category): category for category in known}
    spelled = texts.map(lambda text: text if text in exact else by_word.get(_word(text), text))
    return spelled.astype("str").astype("category")


def _word(text: str) -> str:
    # pandas reads a column of codes such as 007 as numbers, and they must still match.
    word = fold(text).removesuffix(".")
    return word.removesuffix(".0").lstrip("0") if word.removesuffix(".0").isdigit() else word


def grid_of(frame: Any) -> Grid:
    """A data frame's cells. Lines count as in a file with a header."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Pass a pandas DataFrame with named columns, not {type(frame).__name__}.")
    columns = [_arrow(frame.iloc[:, index]) for index in range(frame.shape[1])]
    header = [str(name) for name in frame.columns]
    # pandas names a column without a header this way.
    header = [
        f"column {i + 1}" if name == f"Unnamed: {i}" else name for i, name in enumerate(header)
    ]
    return Grid(header, columns, np.arange(len(frame)) + 2)


def _arrow(values: "pd.Series[Any]") -> pa.ChunkedArray:
    if values.dtype.kind not in "iuf":
        values = values.astype("str")
    array = pa.array(values, from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
