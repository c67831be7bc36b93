"""Data frames, of pandas or Polars, which are read as their Parquet files would be."""

from dataclasses import replace
from typing import Protocol, runtime_checkable

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tuner.errors import InputError
from tuner.tables.reading.grid import Grid
from tuner.tables.reading.parquet import grid_of_arrow
from tuner.tables.spelling import distinct_names, tidy


@runtime_checkable
class PolarsFrame(Protocol):
    columns: list[str]

    def to_arrow(self) -> pa.Table: ...


Frame = pd.DataFrame | PolarsFrame


def parquet_of(frame: Frame) -> bytes:
    file = pa.BufferOutputStream()
    try:
        pyarrow.parquet.write_table(_arrow_of(frame), file)
    except pa.ArrowException as error:
        raise InputError(f"The data frame cannot be stored as Parquet: {error}") from None
    return bytes(file.getvalue())


def grid_of(frame: Frame) -> Grid:
    """For prediction, where a column that cannot be read matters only if it is needed."""
    # Without a separator, numbers among its text are read as they were in training.
    return replace(grid_of_arrow(_arrow_of(frame)), separator=None, notes=[])


def _arrow_of(frame: Frame) -> pa.Table:
    if isinstance(frame, pd.DataFrame):
        # pandas calls a column without a header "Unnamed: 0".
        names = [
            f"column {index + 1}" if name == f"Unnamed: {index}" else str(name)
            for index, name in enumerate(frame.columns)
        ]
        series = [frame.iloc[:, index] for index in range(frame.shape[1])]
        for level, name in enumerate(frame.index.names):
            if name is not None and name not in frame.columns:
                names.append(str(name))
                series.append(pd.Series(frame.index.get_level_values(level)))
        columns = list(map(_arrow_column, series))
    elif isinstance(frame, PolarsFrame):
        names, columns = frame.columns, frame.to_arrow().columns
    else:
        hint = " Call its collect() first." if hasattr(frame, "collect") else ""
        raise InputError(f"Pass a pandas or Polars DataFrame, not {type(frame).__name__}.{hint}")
    return pa.table(columns, distinct_names(list(map(tidy, names))))


def _arrow_column(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = pd.Series(values.to_numpy())
    elif isinstance(values.dtype, pd.CategoricalDtype):  # Parquet has none of intervals
        values = values if values.cat.categories.dtype.kind != "O" else values.astype("str")
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # such as numbers mixed with words
        return pa.array(values.astype("str"), from_pandas=True)
