"""The ways in which version 0.1 read a file differently, for the models and jobs that it stored.

A model of that version must get its columns as it did in training, or it would predict otherwise.
A job of that version must get the same rows and column names from its table, because its stored
splits and settings refer to them. No other work uses this module.
"""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from tuner.tables import reading
from tuner.tables.columns.texts import TEXT, is_text
from tuner.tables.reading.grid import Grid, Source


def with_saved_cells_only(source: Source) -> Source:
    """Leave a workbook's merged ranges unfilled and its formulas unchecked."""
    return replace(source, saved_cells_only=True)


def with_durations_as_counts(grid: Grid) -> Grid:
    """Turn each duration into a count of the unit that the file stores, instead of seconds."""
    columns = [
        column.cast(pa.int64())
        if isinstance(column, pa.ChunkedArray) and pa.types.is_duration(column.type)
        else column
        for column in grid.columns
    ]
    return replace(grid, columns=columns)


def with_original_rows(source: Source) -> Source:
    """Split a job's stored file so that the same rows have a target as when the job began.

    Today a merged range is filled, and NA among the codes of a Parquet file is a code. Either would
    give a target to rows that had none.
    """
    grid = reading.split(source := with_saved_cells_only(source))
    if grid.is_exact:
        grid = replace(grid, columns=list(map(_with_na_as_null, grid.columns)))
    return replace(source, grid=grid)


def _with_na_as_null(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_text(column):
        return column
    texts = column.cast(TEXT)
    return pc.if_else(pc.equal(texts, "NA"), pa.scalar(None, TEXT), texts)
