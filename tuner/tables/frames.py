"""Turning pandas and Polars data frames and JSON rows into the cells that a Parquet file gives."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, runtime_checkable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from pandas.api.extensions import ExtensionArray

from tuner.engine.arrays import Values
from tuner.errors import InputError
from tuner.tables.columns.texts import TEXT
from tuner.tables.reading.grid import Grid, as_arrow
from tuner.tables.reading.parquet import cells_of
from tuner.tables.spelling import distinct_names, tidy


@runtime_checkable
class PolarsFrame(Protocol):
    """The part of a Polars data frame that is used here, so that Polars need not be installed."""

    columns: list[str]

    def to_arrow(self) -> pa.Table: ...


Frame = pd.DataFrame | PolarsFrame
JsonRows = Sequence[Mapping[str, str | float | bool | None]]


def parquet_of(frame: Frame) -> bytes:
    """Return a data frame as the bytes of a Parquet file. A named index becomes a column."""
    file = pa.BufferOutputStream()
    names, columns = _columns_of(frame)
    try:
        pyarrow.parquet.write_table(pa.table(list(map(as_arrow, columns)), names), file)
    except pa.ArrowException as error:
        raise InputError(f"The data frame cannot be stored as Parquet: {error}") from None
    return bytes(file.getvalue())


def grid_of(frame: Frame) -> Grid:
    """Return the cells of a data frame to predict, without the columns of unsupported types."""
    names, columns = _columns_of(frame)
    return _grid(names, columns, len(columns[0]) if columns else 0)


def keys_of(rows: JsonRows) -> dict[str, str]:
    """Map the name of each column to the key that it has in the JSON rows."""
    keys = list({key: None for row in rows for key in row})
    return dict(zip(_names(keys), keys, strict=True))


def grid_of_rows(rows: JsonRows, keys: Mapping[str, str]) -> Grid:
    """Return the cells of JSON rows, for the columns that `keys` maps to their keys."""
    columns = [_json_column([row.get(key) for row in rows]) for key in keys.values()]
    return _grid(list(keys), columns, len(rows))


def _grid(names: list[str], columns: list[pa.ChunkedArray | Values], rows: int) -> Grid:
    # Lines count as in a file with a header. Without a separator, numbers among its text are read
    # as they were in training.
    cells = [each if isinstance(each, np.ndarray) else cells_of(each) for each in columns]
    header = [name for name, each in zip(names, cells, strict=True) if each is not None]
    readable = [each for each in cells if each is not None]
    return Grid(header, readable, np.arange(2, rows + 2), is_exact=True)


def _names(labels: Iterable[object]) -> list[str]:
    names = list(map(tidy, map(str, labels)))
    if "Unnamed: " in "".join(names):  # as pandas calls a column without a header
        names = [f"column {i + 1}" if n == f"Unnamed: {i}" else n for i, n in enumerate(names)]
    return distinct_names(names)


def _columns_of(frame: Frame) -> tuple[list[str], list[pa.ChunkedArray | Values]]:
    if isinstance(frame, pd.DataFrame):
        # The public ways to a column make a Series, which takes longer than all else we do with it.
        labels, arrays = frame.columns.tolist(), list(frame._iter_column_arrays())  # type: ignore[operator]
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                labels.append(str(name))
                arrays.append(frame.index.get_level_values(level).array)
        return _names(labels), list(map(_pandas_column, arrays))
    if isinstance(frame, PolarsFrame):
        return distinct_names(list(map(tidy, frame.columns))), frame.to_arrow().columns
    hint = " Call its collect() first." if hasattr(frame, "collect") else ""
    raise InputError(f"Pass a pandas or Polars DataFrame, not {type(frame).__name__}.{hint}")


def _pandas_column(values: Values | ExtensionArray) -> pa.ChunkedArray | Values:
    if isinstance(values, np.ndarray):
        return values if values.dtype.kind in "fiu" else _arrow_column(values)
    if isinstance(values, pd.arrays.ArrowStringArray):
        return values.__arrow_array__()
    series = pd.Series(values, copy=False)
    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(series.to_numpy())
    elif isinstance(series.dtype, pd.CategoricalDtype):  # Parquet has none of intervals
        series = series if series.cat.categories.dtype.kind != "O" else series.astype("str")
    return _arrow_column(series)


def _json_column(values: list[str | float | bool | None]) -> pa.ChunkedArray | Values:
    types = set(map(type, values))
    if types <= {int, float} and (numbers := np.array(values)).dtype.kind in "fi":
        return numbers
    if types <= {str, type(None)}:
        return pa.chunked_array([pa.array(values, TEXT)])
    return _arrow_column(np.array(values, dtype=object))


def _arrow_column(values: Values | pd.Series) -> pa.ChunkedArray:
    try:
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # such as numbers mixed with words
        array = pa.array(pd.Series(values).astype("str"), from_pandas=True)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
