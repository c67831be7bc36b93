"""Decoding CSV and its relatives, and splitting them into cells."""

import csv
import io
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, zip_longest

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.csv

from tuner.errors import InputError
from tuner.tables.columns.texts import TEXT
from tuner.tables.reading.grid import SAMPLE_ROWS, Grid, NumberedRow, Source, filled, find_header
from tuner.utils.rounding import counted

_SEPARATORS = "\t;|,"  # commas last: they lose a tie, because they also occur inside numbers
_SAMPLE_CHARACTERS = 4_000_000
_BLOCK_CHARACTERS, _CHARACTERS_PER_COLUMN = 2**21, 2**13
"""Each column of a block has a fixed cost, so a wide table gets larger blocks."""
_BLOCKS_AT_ONCE = 4
_BATCH_ROWS, _BATCH_CELLS = 20_000, 2_000_000

csv.field_size_limit(2**31 - 1)

# What spreadsheets write. Given every encoding, the detector takes a lone umlaut for Chinese.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252 cp1251 cp932 gb18030 cp949"
_detect_encoding = partial(chardet.detect, include_encodings=_ENCODINGS.split())
# Old systems leave these in text, and the detector takes a file with many of them for a binary one.
# Beside NULs they are halves of UTF-16 letters, or the file is binary indeed.
_CONTROL_BYTES = bytes([*range(0x01, 0x09), *range(0x0E, 0x20)])
_CONTROLS_AS_SPACES = bytes.maketrans(_CONTROL_BYTES, b" " * len(_CONTROL_BYTES))
_END_OF_FILE = "\x1a"  # as DOS marks it
_PIECE_BYTES, _MOST_PIECES = 2**20, 16


def recognises(content: bytes) -> bool:
    return True


def split(source: Source) -> Grid:
    file = _DelimitedFile(source)

    def whole(grids: Iterable[Grid]) -> Grid:
        kept, rows = [], -SAMPLE_ROWS  # some may prove empty
        for grid in grids:
            source.check_size(rows := rows + len(grid.lines), len(grid.header))
            kept.append(grid)
        return Grid.joined(kept)

    try:
        return whole(file.split_with_arrow())
    except _IrregularError:
        return whole(file.split_with_python())


def batches(source: Source) -> Iterable[Grid]:
    file = _DelimitedFile(source)
    file.choose_splitter()
    return file


class _IrregularError(Exception):
    """Not every line of the file is one whole row, so Arrow cannot split it."""


class _DelimitedFile:
    """A text file whose separator and header have been found. Iterating gives batches of rows."""

    def __init__(self, source: Source) -> None:
        self._source, self._text = source, DecodedText(source)
        self._separator, top = _likeliest_separator(self._text)
        index, self._header_notes = find_header(top, source.options.header_line)
        self._header = list(top[index][1])
        source.check_size(0, len(self._header))
        # A quoted name may hold a line break, so the data starts where the next row does.
        self._first_line = top[index + 1][0] if index + 1 < len(top) else top[index][0] + 1
        self._block = max(_BLOCK_CHARACTERS, _CHARACTERS_PER_COLUMN * len(self._header))
        self._is_regular = True

    def __iter__(self) -> Iterator[Grid]:
        return self.split_with_arrow() if self._is_regular else self.split_with_python()

    def choose_splitter(self) -> None:
        """Find out whether Arrow can split the file, by reading all of it and keeping nothing."""
        try:
            for _ in self.split_with_arrow():
                pass
        except _IrregularError:
            self._is_regular = False

    def _grid(self, columns: list[pa.ChunkedArray], lines: Iterable[int]) -> Grid:
        notes = self._text.notes + self._header_notes
        return Grid(self._header, columns, np.asarray(lines, np.int64), self._separator, notes)

    def _blocks(self) -> Iterator[str]:
        return self._text.blocks(self._block, self._first_line)

    def split_with_arrow(self) -> Iterator[Grid]:
        """Yield batches quickly, or raise `_IrregularError` unless every line is one whole row."""
        line, quotes = self._first_line, 0
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            split = partial(_split_block, separator=self._separator, width=len(self._header))
            jobs = (threads.submit(split, block) for block in self._blocks())
            waiting = deque(islice(jobs, _BLOCKS_AT_ONCE))
            while waiting:
                table, more_quotes = waiting.popleft().result()
                waiting.extend(islice(jobs, 1))
                yield self._grid(table.columns, line + np.arange(table.num_rows))
                line, quotes = line + table.num_rows, quotes + more_quotes
        if quotes % 2 or line == self._first_line:
            raise _IrregularError

    def split_with_python(self) -> Iterator[Grid]:
        """Yield batches of any file, also of one with blank lines or line breaks inside cells."""
        rows, width = self._regular_rows(), len(self._header)
        size, blank_lines, inside = min(_BATCH_ROWS, 1 + _BATCH_CELLS // width), 0, 0
        while True:
            batch, lines = list(islice(rows, size)), []
            for line, cells in batch:
                if cells:
                    lines.append(line)
                    inside = blank_lines
                else:
                    blank_lines += 1
            written = zip_longest(*(cells for _, cells in batch if cells), fillvalue="")
            columns = [pa.chunked_array([cells], TEXT) for cells in written]
            # The columns that no row reaches share their memory.
            columns += [pa.chunked_array([[""] * len(lines)], TEXT)] * (width - len(columns))
            grid = self._grid(columns, lines)
            grid.blank_lines = inside
            yield grid
            if len(batch) < size:
                return

    def _regular_rows(self) -> Iterator[NumberedRow]:
        """Yield the rows below the header, and refuse one with too few or too many cells.

        A row may lack the empty cells at its end, and a blank line has no cells.
        """
        width, separator = len(self._header), self._separator
        named = max(index for index, name in enumerate(self._header) if name.strip()) + 1
        body = chain.from_iterable(map(_lines, self._blocks()))
        for line, cells in _rows(body, separator, strict=True, first_line=self._first_line):
            if not any(map(str.strip, cells)):
                # Without separators a line is no row, unless a row has none either.
                yield line, [""] if len(cells) > 1 or width == 1 else []
                continue
            # A separator at the end of only the header, or of only the rows, does no harm.
            if len(cells) < named or (len(cells) > width and filled(cells[width:])):
                shown = separator.join(cells)[:60]
                raise InputError(
                    f"Line {line} has {counted(len(cells), 'cell')}, but the header has {named}: "
                    f"{shown!r}."
                )
            yield line, cells[:width]


def _lines(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")


def _rows(
    lines: Iterator[str], separator: str, *, strict: bool, first_line: int = 1
) -> Iterator[NumberedRow]:
    """Yield each row with the line on which it starts. `strict` refuses an unclosed quotation."""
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


def _likeliest_separator(text: "DecodedText") -> tuple[str, list[NumberedRow]]:
    """Return the separator that splits the first rows most regularly, and those rows."""

    def top(mark: str) -> list[NumberedRow]:
        lines = text.first_lines(_SAMPLE_CHARACTERS)
        return list(islice(_rows(lines, mark, strict=False), SAMPLE_ROWS))

    start = "".join(islice(text.first_lines(_SAMPLE_CHARACTERS), SAMPLE_ROWS))
    # Unless quoted cells span lines, these hold the first rows, and a mark they lack splits none.
    tops = {mark: top(mark) for mark in _SEPARATORS if mark in start or '"' in start or mark == ","}
    separator = max(tops, key=lambda mark: _regularity(tops[mark], mark))
    return separator, tops[separator]


def _regularity(top: list[NumberedRow], separator: str) -> int:
    """Count the first rows that this separator splits into the commonest number of cells."""
    widths = Counter(len(cells) for _, cells in top if len(cells) > 1)
    return max(widths.values(), default=int(separator == ","))


def _split_block(text: str, separator: str, width: int) -> tuple[pa.Table, int]:
    """Split whole lines into rows with Arrow, and count their quotation marks."""
    data, names = text.encode(errors="replace"), [str(index) for index in range(width)]
    letters, quotes = np.frombuffer(data, np.uint8), np.empty(0, int)
    if '"' in text:
        quotes = np.flatnonzero(letters == ord('"'))
        spaced = quotes[(letters[quotes - 1] == ord(" ")) & (quotes > 1)]
        if (letters[spaced - 2] == ord(separator)).any():
            raise _IrregularError
    if text.startswith("\N{BYTE ORDER MARK}"):  # which Arrow would take for the file's own
        raise _IrregularError
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, use_threads=False, block_size=min(len(data) + 1, 2**30)
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowInvalid:
        raise _IrregularError from None
    lines = np.count_nonzero(letters == ord("\n")) + (not text.endswith("\n"))
    if table.num_rows != lines or table.column(width - 1)[-1].as_py().endswith("\n"):
        raise _IrregularError  # the latter is a quoted cell that goes on in the next block
    return table, len(quotes)


def encoding_of(source: Source) -> str:
    """Return the encoding that the options name, or else the one that the file's bytes suggest."""
    if source.options.encoding:
        return source.options.encoding
    with source.open() as file:
        start = file.read(4096)
        file.seek(0)
        pieces = iter(lambda: file.read(_PIECE_BYTES) + file.readline(_PIECE_BYTES), b"")
        # A long stretch of ASCII would only cost the detector time.
        telling = (piece for piece in pieces if b"\0" in piece or not piece.isascii())
        content = b"".join(islice(telling, _MOST_PIECES)) or start
    evidence = content if b"\0" in content else content.translate(_CONTROLS_AS_SPACES)
    encoding = _detect_encoding(evidence, max_bytes=len(content) or 1)["encoding"]
    if encoding is None:
        raise InputError("The file is not a table. Save it as CSV, xlsx or Parquet.")
    return encoding


class DecodedText:
    """A file as text, with a note if its encoding had to be guessed."""

    def __init__(self, source: Source) -> None:
        self._source, self._encoding = source, encoding_of(source)
        self.notes: list[str] = []
        if not (source.options.encoding or self._encoding.lower().startswith(("ascii", "utf"))):
            self.notes.append(
                f"The text was read as {self._encoding}. If letters look wrong, set --encoding."
            )

    @contextmanager
    def _open(self) -> Iterator[io.TextIOWrapper]:
        try:
            with self._source.open() as file:
                yield io.TextIOWrapper(file, self._encoding, newline="")
        except (LookupError, ValueError) as error:
            raise InputError(f"The file cannot be read as {self._encoding!r}: {error}") from None

    def first_lines(self, characters: int) -> Iterator[str]:
        """Yield the first lines, up to this many characters in all."""
        with self._open() as text:
            line = text.readline(characters).removeprefix("\N{BYTE ORDER MARK}")
            while line := line.rstrip(_END_OF_FILE):
                yield line
                line = text.readline(characters := max(0, characters - len(line)))

    def blocks(self, characters: int, first_line: int) -> Iterator[str]:
        """Yield the text from `first_line` on, in blocks of whole lines of about this length."""
        with self._open() as text:
            for _ in range(first_line - 1):
                text.readline()
            # A block ends with a line break, unless it is the last.
            while block := (text.read(characters) + text.readline()).rstrip(_END_OF_FILE):
                yield block
