"""Giving new rows the columns and types that a model was fitted on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tuner.errors import InputError
from tuner.tables.cells import Cells
from tuner.tables.columns import type_columns
from tuner.tables.grid import Grid
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.spelling import fold, match_column


@dataclass
class Layout:
    """A model's input columns. Saved models hold one, so it keeps to plain values."""

    kinds: dict[str, Kind]
    categories: dict[str, list[str]]
    reading: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: pd.DataFrame, kinds: dict[str, Kind], reading: ReadingOptions) -> "Layout":
        names = [name for name, kind in kinds.items() if kind == "category"]
        categories = {name: list(frame[name].cat.categories) for name in names}
        return cls(kinds, categories, reading.model_dump(include={"decimal", "dates", "missing"}))

    def conform(self, grid: Grid, options: ReadingOptions | None = None) -> pd.DataFrame:
        """The layout's columns, found by name in any order and among any others."""
        given = options.model_dump(exclude_defaults=True) if options else {}
        options = ReadingOptions(**self.reading | given)
        arrays = dict(zip(grid.header, grid.columns, strict=True))
        found = {name: match_column(name, grid.header) for name in self.kinds}
        if missing := [name for name, match in found.items() if match is None]:
            raise InputError(
                f"The model needs the missing columns {', '.join(map(repr, missing))}."
            )
        cells = [
            Cells(name, arrays[match or ""], grid.lines, options.missing)
            for name, match in found.items()
        ]
        columns = type_columns(cells, self.kinds, options, grid.separator)
        frame = pd.DataFrame({column.name: column.values for column in columns}, copy=False)
        for column in cells:
            if column.name in self.categories:
                frame[column.name] = column.spread(
                    _as_known(column.tidy, self.categories[column.name])
                )
        return frame


def _as_known(texts: "pd.Series[str]", known: list[str]) -> "pd.Series[Any]":
    """Each text in the spelling that the model knows. An unseen one stays as it is."""
    exact, by_word = set(known), {_word(category): category for category in known}
    spelled = texts.map(lambda text: text if text in exact else by_word.get(_word(text), text))
    return spelled.astype("str").astype("category")


def _word(text: str) -> str:
    # pandas reads a column of codes such as 007 as numbers, and they must still match.
    word = fold(text)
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
    return Grid(header, columns, np.arange(len(frame)) + 2, separator=",")


def _arrow(values: "pd.Series[Any]") -> pa.ChunkedArray:
    if values.dtype.kind not in "iuf":
        values = values.astype("str")
    array = pa.array(values, from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
