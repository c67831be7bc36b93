"""Splitting a file into cells. Each module in `FORMATS` reads one format.

To add one, write a module here with the two functions of `FileFormat`, and list it. Columns may be
text, which is then typed as a CSV file's would be. A format that can be read a part at a time also
has the function of `Streamed`. A format passes the sizes that its file states to the `Source`,
which checks them against the service's limits.
"""

from collections.abc import Iterable
from importlib import import_module
from typing import Protocol, cast, runtime_checkable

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


@runtime_checkable
class Streamed(Protocol):
    def batches(self, source: Source) -> Iterable[Grid]:
        """At least one, and each loop over them reads the file anew.

        All have the file's header and notes, and the last has its count of blank lines.
        """


def split(source: Source) -> Grid:
    return source.grid or _format_of(source).split(source.in_memory())


def batches(source: Source) -> Iterable[Grid]:
    """A file on disk in parts, where its format allows that, and any other whole."""
    file_format = _format_of(source)
    if source.path and isinstance(file_format, Streamed):
        return file_format.batches(source)
    return [split(source)]


def is_plain_text(source: Source) -> bool:
    """Whether the file is CSV or the like, whose cells are not packed."""
    return _format_of(source) is import_module(f"{__name__}.delimited")


def _format_of(source: Source) -> FileFormat:
    formats = (cast(FileFormat, import_module(f"{__name__}.{name}")) for name in FORMATS)
    return next(each for each in formats if each.recognises(source.content))
