"""The cells of a Parquet file or a data frame, which store their columns' types."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tuner.errors import InputError
from tuner.tables.grid import Grid, SizeCheck
from tuner.tables.spelling import distinct_names, tidy


def split_parquet(content: bytes, check_size: SizeCheck) -> Grid:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None
    grid = Grid([], [], np.arange(table.num_rows) + 2, ",", is_exact=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):  # pandas's row labels
            continue
        try:
            grid.columns.append(as_cells(column))
        except pa.ArrowException:
            grid.notes.append(f"Column {name!r} holds {column.type} values and was passed over.")
        else:
            grid.header.append(name)
    if not grid.header:
        raise InputError("The Parquet file has no column of numbers, dates or text.")
    return grid


def grid_of(frame: object) -> Grid:
    """A data frame's cells, as its Parquet file would give them."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Pass a pandas DataFrame with named columns, not {type(frame).__name__}.")
    # pandas calls a column without a header "Unnamed: 0".
    header = [
        f"column {index + 1}" if name == f"Unnamed: {index}" else tidy(str(name))
        for index, name in enumerate(frame.columns)
    ]
    columns = [_series_cells(frame.iloc[:, index]) for index in range(frame.shape[1])]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            header.append(tidy(str(name)))
            columns.append(_series_cells(pd.Series(frame.index.get_level_values(level))))
    return Grid(distinct_names(header), columns, np.arange(len(frame)) + 2, is_exact=True)


def as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers and durations as they are, and all else as text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_timestamp(column.type):
        column = column.cast(pa.timestamp("us"), safe=False)  # as UTC
    stays = (pa.types.is_integer, pa.types.is_floating, pa.types.is_duration)
    return column if any(is_so(column.type) for is_so in stays) else column.cast(pa.large_string())


def _series_cells(values: "pd.Series[Any]") -> pa.ChunkedArray:
    def chunked(series: "pd.Series[Any]") -> pa.ChunkedArray:
        return pa.table([pa.array(series, from_pandas=True)], [""]).column(0)

    try:
        return as_cells(chunked(values))
    except (pa.ArrowException, OverflowError, TypeError):  # such as numbers mixed with words
        return as_cells(chunked(values.astype("str")))
