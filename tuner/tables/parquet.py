"""The cells of a Parquet file."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tuner.errors import InputError
from tuner.tables.grid import Grid, SizeCheck


def split_parquet(content: bytes, check_size: SizeCheck) -> Grid:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_size(file.metadata.num_rows, file.metadata.num_columns)
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None
    grid = Grid([], [], np.arange(table.num_rows) + 2, ",")
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):  # pandas's row labels
            continue
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp("us"), safe=False)  # as UTC
        try:
            is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
            grid.columns.append(column if is_number else column.cast(pa.large_string()))
        except pa.ArrowException:
            grid.notes.append(f"Column {name!r} holds {column.type} values and was passed over.")
        else:
            grid.header.append(name)
    if not grid.header:
        raise InputError("The Parquet file has no column of numbers, dates or text.")
    return grid
