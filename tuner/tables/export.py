"""Writing CSV in which no text can become a spreadsheet's formula."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tuner.tables.columns.texts import TEXT, is_text, lengths

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@\N{FULLWIDTH EQUALS SIGN}]")
_NUMBER = re.compile(r"\s*[-+]?[\d.,]*(?:[eE][-+]?\d+)?\s*")
_MAY_BE_FORMULA = r"^(?:[^-0-9A-Za-z]|-[0-9.]*[^0-9.])"
_BYTES_AT_ONCE, _BYTES_PER_CELL = 2**24, 64


def to_csv(header: Iterable[str], rows: Iterable[Iterable[object]]) -> str:
    """Return the header and rows as CSV, with an apostrophe before any text that is a formula."""
    return _written([map(_defused, header), *(map(_defused, row) for row in rows)])


def csv_lines(columns: Sequence[pa.ChunkedArray]) -> Iterator[str]:
    """Yield the rows as CSV without a header, in parts of a bounded size."""
    sizes = np.full(len(columns[0]), _BYTES_PER_CELL * len(columns))
    for column in filter(is_text, columns):
        sizes += lengths(column)
    most = max(_BYTES_AT_ONCE, 200 * _BYTES_PER_CELL * len(columns))
    _, starts = np.unique(np.cumsum(sizes) // most, return_index=True)
    for start, stop in pairwise([*starts.tolist(), len(sizes)]):
        yield _written(zip(*(_cells(column[start:stop]) for column in columns), strict=True))


def _cells(column: pa.ChunkedArray) -> list[object]:
    if not is_text(column):
        is_simple = not (column.null_count or pa.types.is_duration(column.type))
        return list(column.to_numpy().tolist() if is_simple else column.to_pylist())
    texts = column.cast(TEXT)
    cells: list[object] = texts.to_numpy().tolist()
    suspects = pc.match_substring_regex(texts, _MAY_BE_FORMULA).fill_null(False)
    for row in np.flatnonzero(suspects).tolist():
        cells[row] = _defused(cells[row])
    return cells


def _written(rows: Iterable[Iterable[object]]) -> str:
    file = io.StringIO()
    csv.writer(file).writerows(rows)
    return file.getvalue()


def _defused(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell
