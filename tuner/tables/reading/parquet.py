"""The cells of a Parquet file, which stores its columns' types."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from tuner.errors import InputError
from tuner.tables.reading.grid import Grid, Source


def recognises(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15")


def split(source: Source) -> Grid:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(source.content))
        source.check_size(file.metadata.num_rows, file.metadata.num_columns)
        grid = grid_of_arrow(file.read())
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None
    if not grid.header:
        raise InputError("The Parquet file has no column of numbers, dates or text.")
    return grid


def grid_of_arrow(table: pa.Table) -> Grid:
    """Lines count as in a file with a header."""
    grid = Grid([], [], np.arange(table.num_rows) + 2, ",", is_exact=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.startswith("__index_level_"):  # pandas's row labels
            continue
        try:
            grid.columns.append(_as_cells(column))
        except pa.ArrowException:
            grid.notes.append(f"Column {name!r} holds {column.type} values and was passed over.")
        else:
            grid.header.append(name)
    return grid


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Numbers and durations as they are, and all else as text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if isinstance(column.type, pa.ExtensionType):  # pandas's periods and intervals
        column = pa.chunked_array([pa.array(column.to_pandas().astype("str"), from_pandas=True)])
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.large_string())  # by way of text, so that 0.1 is the usual 0.1
        with suppress(pa.ArrowInvalid):  # whole numbers too long for 64 bits stay codes
            is_whole = not pc.any(pc.match_substring_regex(column, "[.eE]")).as_py()
            column = column.cast(pa.int64() if is_whole else pa.float64())
    if pa.types.is_timestamp(column.type):
        zone = pa.scalar("Z" if column.type.tz else "", pa.large_string())
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.large_string())  # in UTC
        column = pc.binary_join_element_wise(text, zone, pa.scalar("", pa.large_string()))
    stays = (pa.types.is_integer, pa.types.is_floating, pa.types.is_duration)
    return column if any(is_so(column.type) for is_so in stays) else column.cast(pa.large_string())
