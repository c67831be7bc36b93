"""A table's file together with the typed table that was read from it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.tables.columns.inference import UnreadableCellsError
from tuner.tables.frames import Frame, parquet_of
from tuner.tables.options import Kind
from tuner.tables.reading.grid import Source
from tuner.tables.spelling import match_column
from tuner.tables.table import Table, read_table

FRAME_NAME = "frame.parquet"
"""The file name under which a data frame is stored."""


@dataclass(frozen=True)
class TableFile:
    """The name and the content of a file, and the typed table that it holds."""

    name: str
    source: Source
    table: Table

    @classmethod
    def read(
        cls,
        name: str,
        source: Source,
        unused: Collection[str] = (),
        kinds: Mapping[str, Kind] | None = None,
    ) -> "TableFile":
        """Read a file.

        An `unused` column with unreadable cells is read as categories, not refused.
        """
        try:
            return cls(name, source, read_table(source, kinds))
        except UnreadableCellsError as error:
            harmless = [found for given in unused if (found := match_column(given, error.columns))]
            if set(harmless) <= set(source.options.category):
                raise
        options = source.options.model_copy(
            update={"category": [*source.options.category, *harmless]}
        )
        return cls.read(name, replace(source, options=options), unused)


def name_and_content(table: Frame | str | os.PathLike[str]) -> tuple[str, bytes]:
    """Return the name and the bytes of a file, or those of a data frame saved as Parquet."""
    if isinstance(table, str | os.PathLike):
        return Path(table).name, Path(table).read_bytes()
    return FRAME_NAME, parquet_of(table)
