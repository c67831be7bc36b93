"""The description of a table that `tuner inspect` and the service show."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field

from tuner.tables.columns.inference import ROWS_FOR_THREADS
from tuner.tables.options import Kind, ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import Table, TableFile
from tuner.utils.rounding import rounded

_TOP_VALUES = 5


class ColumnDescription(BaseModel):
    """The kind of one column, with its counts and its range or commonest values."""

    name: str
    kind: Kind
    missing: int
    distinct: int
    min: float | str | None = None
    max: float | str | None = None
    top: list[str] | None = Field(default=None, description="The commonest values.")

    @property
    def values(self) -> str:
        """The column's range or its commonest values, as text for a listing."""
        if self.min is None:
            return ", ".join(self.top or [])
        return f"{rounded(self.min)} to {rounded(self.max)}"


class TableDescription(BaseModel):
    """The size and the columns of a table as it was read."""

    name: str
    rows: int
    columns: list[ColumnDescription]
    notes: list[str] = Field(description="Whatever was passed over, merged or guessed.")

    @classmethod
    def of(cls, name: str, table: Table) -> "TableDescription":
        values = [column for _, column in table.frame.items()]
        with ThreadPoolExecutor() as threads:  # sorting works without the GIL
            each = threads.map if len(table.frame) >= ROWS_FOR_THREADS else map
            columns = list(each(_describe, table.kinds, table.kinds.values(), values))
        return cls(name=name, rows=len(table.frame), columns=columns, notes=table.notes)


def describe_file(
    name: str, source: Source, unused: list[str]
) -> tuple[TableDescription, ReadingOptions]:
    """Read a file, and return its description with the options that it took to read it."""
    file = TableFile.read(name, source, unused)
    return TableDescription.of(name, file.table), file.source.options


def _describe(name: str, kind: Kind, values: pd.Series) -> ColumnDescription:
    missing = int(np.count_nonzero(pd.isna(values.values)))
    column = ColumnDescription(name=name, kind=kind, missing=missing, distinct=0)
    if kind == "text":
        column.distinct = values.nunique()
    elif kind == "category":
        counts = values.value_counts(sort=False).sort_values(ascending=False, kind="stable")
        column.distinct, column.top = len(counts), list(counts.index[:_TOP_VALUES])
    elif column.missing < len(values):
        ordered = np.sort(values.to_numpy())[: len(values) - column.missing]  # gaps sort last
        column.distinct = int((ordered[1:] != ordered[:-1]).sum()) + 1
        ends = ordered[[0, -1]]
        column.min, column.max = map(float, ends) if kind == "number" else map(_iso_date, ends)
    return column


def _iso_date(moment: np.datetime64) -> str:
    return str(pd.Timestamp(moment).isoformat()).removesuffix("T00:00:00")
