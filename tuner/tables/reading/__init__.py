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
    """The functions of a module that reads one file format."""

    def recognises(self, content: bytes) -> bool:
        """Return whether a file has this format, by its first bytes and never by its name."""

    def split(self, source: Source) -> Grid:
        """Return the file's cells, or raise an `InputError` that names what is wrong with it."""


@runtime_checkable
class Streamed(Protocol):
    """The further function of a format that can be read a part at a time."""

    def batches(self, source: Source) -> Iterable[Grid]:
        """Return at least one batch of rows, as an iterable that reads the file anew each time.

        Every batch has the file's header and notes, and the last has its count of blank lines.
        """


def split(source: Source) -> Grid:
    """Split a whole file into cells, with the module of its format."""
    return source.grid or _format_of(source).split(source.in_memory())


def batches(source: Source) -> Iterable[Grid]:
    """Split a file into batches of rows. It is one batch unless it is on disk and `Streamed`."""
    file_format = _format_of(source)
    if source.path and isinstance(file_format, Streamed):
        return file_format.batches(source)
    return [split(source)]


def is_plain_text(source: Source) -> bool:
    """Return whether the file is CSV or the like, and so is not compressed."""
    return _format_of(source) is import_module(f"{__name__}.delimited")


def _format_of(source: Source) -> FileFormat:
    formats = (cast(FileFormat, import_module(f"{__name__}.{name}")) for name in FORMATS)
    return next(each for each in formats if each.recognises(source.content))
