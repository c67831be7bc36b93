"""Splitting CSV and its relatives into cells."""

import bisect
import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from tuner.errors import InputError
from tuner.tables.reading.grid import SAMPLE_ROWS, Grid, NumberedRow, Source, filled, find_header

_SEPARATORS = "\t;|,"  # commas last: they lose a tie, because they also occur inside numbers
# What spreadsheets write. Given every encoding, the detector takes a lone umlaut for Chinese.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252 cp1251 cp932 gb18030 cp949"
_detect_encoding = partial(chardet.detect, include_encodings=_ENCODINGS.split())
# Old systems leave these in text, and the detector takes a file with many of them for a binary one.
# Beside NULs they are halves of UTF-16 letters, or the file is binary indeed.
_CONTROL_BYTES = bytes([*range(0x01, 0x09), *range(0x0E, 0x20)])
_CONTROLS_AS_SPACES = bytes.maketrans(_CONTROL_BYTES, b" " * len(_CONTROL_BYTES))
_END_OF_FILE = "\x1a"  # as DOS marks it
_SAMPLE_CHARACTERS = 4_000_000
_BATCH_ROWS = 20_000
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")

csv.field_size_limit(2**31 - 1)


def recognises(content: bytes) -> bool:
    return True


def split(source: Source) -> Grid:
    text, notes = _decode(source.content, source.options.encoding)
    sample = text[:_SAMPLE_CHARACTERS]
    separator = max(_SEPARATORS, key=lambda mark: _regularity(sample, mark))
    top = list(islice(_rows(_lines(sample), separator, strict=False), SAMPLE_ROWS))
    index, header_notes = find_header(top, source.options.header_line)
    header = list(top[index][1])
    source.check_size(0, len(header))
    # A quoted name may hold a line break, so the data starts where the next row does.
    first_line = top[index + 1][0] if index + 1 < len(top) else top[index][0] + 1
    grid = _split_quickly(text, separator, header, first_line) or _split_with_care(
        text, separator, header, first_line
    )
    grid.separator, grid.notes = separator, notes + header_notes
    return grid


def encoding_of(content: bytes, named: str | None) -> str:
    evidence = content if b"\0" in content else content.translate(_CONTROLS_AS_SPACES)
    encoding = named or _detect_encoding(evidence, max_bytes=len(content) or 1)["encoding"]
    if encoding is None:
        raise InputError("The file is not a table. Save it as CSV, xlsx or Parquet.")
    return encoding


def _decode(content: bytes, named: str | None) -> tuple[str, list[str]]:
    encoding = encoding_of(content, named)
    try:
        text = content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}").rstrip(_END_OF_FILE)
    except (LookupError, ValueError) as error:
        raise InputError(f"The file cannot be read as {encoding!r}: {error}") from None
    if named or text.isascii() or encoding.lower().startswith("utf"):
        return text, []
    return text, [f"The text was read as {encoding}. If letters look wrong, set --encoding."]


def _lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE.finditer(text))


def _rows(
    lines: Iterator[str], separator: str, *, strict: bool, first_line: int = 1
) -> Iterator[NumberedRow]:
    record: list[str] = []
    reader = partial(csv.reader, delimiter=separator, skipinitialspace=True)

    def recorded() -> Iterator[str]:
        for text in chain(lines, ["\n"]):  # so that an open quote in the last line spans two
            record.append(text)
            yield text

    for cells in reader(recorded()):
        if strict and len(record) > 1:  # a stray quotation mark would swallow rows in silence
            try:
                next(reader(record, strict=True))
            except csv.Error:
                raise InputError(
                    f"Line {first_line} has a quotation mark that is never closed."
                ) from None
        yield first_line, cells
        first_line += len(record)
        record.clear()


def _regularity(sample: str, separator: str) -> int:
    """How many of the first rows this separator splits into one and the same number of cells."""
    widths = Counter(
        len(cells)
        for _, cells in islice(_rows(_lines(sample), separator, strict=False), SAMPLE_ROWS)
        if len(cells) > 1
    )
    return max(widths.values(), default=int(separator == ","))


def _split_quickly(text: str, separator: str, header: list[str], first_line: int) -> Grid | None:
    """Arrow's splitting, if the file is so regular that every line is one row."""
    if '"' in text and (f'{separator} "' in text or text.count('"') % 2):
        return None
    data, names = text.encode(errors="replace"), [str(index) for index in range(len(header))]
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=first_line - 1, block_size=2**23),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        last_line = data.count(b"\n") + (not data.endswith(b"\n"))
        if first_line + table.num_rows - 1 == last_line:
            return Grid(header, table.columns, first_line + np.arange(table.num_rows))
    return None


def _split_with_care(text: str, separator: str, header: list[str], first_line: int) -> Grid:
    rows = _regular_rows(islice(_lines(text), first_line - 1, None), separator, header, first_line)
    chunks: list[list[pa.Array]] = [[] for _ in header]
    lines: list[int] = []
    blank_lines: list[int] = []
    while batch := list(islice(rows, _BATCH_ROWS)):
        lines += [line for line, cells in batch if cells]
        blank_lines += [line for line, cells in batch if not cells]
        columns = zip(*(cells for _, cells in batch if cells), strict=True)
        for chunk, cells in zip(chunks, columns, strict=False):  # a batch may be all blank
            chunk.append(pa.array(cells, pa.large_string()))
    arrays = [pa.chunked_array(chunk, pa.large_string()) for chunk in chunks]
    inside = bisect.bisect(blank_lines, lines[-1] if lines else 0)
    return Grid(header, arrays, np.array(lines, dtype=np.int64), blank_lines=inside)


def _regular_rows(
    body: Iterator[str], separator: str, header: list[str], first_line: int
) -> Iterator[NumberedRow]:
    width = len(header)
    named = max(index for index, name in enumerate(header) if name.strip()) + 1
    for line, cells in _rows(body, separator, strict=True, first_line=first_line):
        if not any(map(str.strip, cells)):
            # Without separators a line is no row, unless a row has none either.
            yield line, [""] * width if len(cells) > 1 or width == 1 else []
            continue
        # A separator at the end of only the header, or of only the rows, does no harm.
        if len(cells) < named or filled(cells[width:]):
            shown = separator.join(cells)[:60]
            raise InputError(
                f"Line {line} has {len(cells)} cells, but the header has {named}: {shown!r}."
            )
        yield line, [*cells[:width], *[""] * (width - len(cells))]
