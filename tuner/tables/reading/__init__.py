"""Splitting a file into cells. Each module in `FORMATS` reads one format.

To add one, write a module here with the two functions of `FileFormat`, and list it. `parquet.py` is
the shortest example. Columns may be text, which is then typed as a CSV file's would be.
"""

from importlib import import_module
from typing import Protocol, cast

from tuner.tables.reading.grid import Grid, Source

FORMATS = (
    "workbook",
    "parquet",
    "delimited",  # last, because it takes any file
)


class FileFormat(Protocol):
    def recognises(self, content: bytes) -> bool:
        """By the file's first bytes, because an upload's name may be anything."""

    def split(self, source: Source) -> Grid:
        """Raises `InputError`, naming the cause, if the file is damaged."""


def split(source: Source) -> Grid:
    formats = (cast(FileFormat, import_module(f"{__name__}.{name}")) for name in FORMATS)
    return next(each for each in formats if each.recognises(source.content)).split(source)
