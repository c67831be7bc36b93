"""Detecting a text file's encoding, and decoding it a block at a time."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

import chardet

from tuner.errors import InputError
from tuner.tables.reading.grid import Source

# What spreadsheets write. Given every encoding, the detector takes a lone umlaut for Chinese.
_ENCODINGS = "ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be cp1252 cp1251 cp932 gb18030 cp949"
_detect_encoding = partial(chardet.detect, include_encodings=_ENCODINGS.split())
# Old systems leave these in text, and the detector takes a file with many of them for a binary one.
# Beside NULs they are halves of UTF-16 letters, or the file is binary indeed.
_CONTROL_BYTES = bytes([*range(0x01, 0x09), *range(0x0E, 0x20)])
_CONTROLS_AS_SPACES = bytes.maketrans(_CONTROL_BYTES, b" " * len(_CONTROL_BYTES))
_END_OF_FILE = "\x1a"  # as DOS marks it
_PIECE_BYTES, _MOST_PIECES = 2**20, 16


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
