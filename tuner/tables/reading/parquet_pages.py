"""What the pages of a Parquet file hold, by their headers.

Arrow unpacks a page to the size in its header, whatever the footer says, and shows no headers. They
are structs in Thrift's compact protocol, with the fields that `parquet.thrift` numbers.
"""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet

_UNPACKED_SIZE, _PACKED_SIZE, _DATA, _DICTIONARY, _DATA_V2 = 2, 3, 5, 7, 8
_VALUES = 1
_ENCODING = {_DATA: 2, _DATA_V2: 4}
_DELTA_BYTE_ARRAY = 7
_BYTES_PER_ENTRY = 4  # the least that a dictionary's entry takes

_TRUE, _FALSE, _BINARY, _STRUCT = 1, 2, 8, 12
_INTEGERS = (4, 5, 6)
_DEEPEST = 4

Fields = dict[tuple[int, ...], int]
"""The whole numbers in a struct, each by the numbers of the fields that lead to it."""


@dataclass
class Pages:
    """Those of one column."""

    values: int = 0
    size: int = 0
    """In bytes, once they are decompressed."""
    largest: int = 0
    has_dictionary: bool = False
    has_deltas: bool = False
    """Whether a text may repeat the start of the one before it."""


def pages_of(
    content: bytes, footer: pyarrow.parquet.FileMetaData, leaves: list[int]
) -> dict[int, Pages]:
    found, room = {leaf: Pages() for leaf in leaves}, len(content)
    for group in map(footer.row_group, range(footer.num_row_groups)):
        for leaf, pages in found.items():
            chunk = group.column(leaf)
            start = chunk.data_page_offset
            if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
                start = chunk.dictionary_page_offset
            cursor, wanted = _Cursor(content, start), pages.values + chunk.num_values
            while pages.values < wanted:  # as far as Arrow goes
                _add(pages, cursor.page())
            if (room := room - (cursor.place - start)) < 0:
                raise pa.ArrowInvalid("Its columns overlap.")
    return found


def _add(pages: Pages, header: Fields) -> None:
    entries = header.get((_DICTIONARY, _VALUES))
    size = max(header.get((_UNPACKED_SIZE,), 0), header[_PACKED_SIZE,])
    pages.size += max(size, _BYTES_PER_ENTRY * (entries or 0))
    pages.largest = max(pages.largest, size)
    pages.has_dictionary |= entries is not None
    kind = {0: _DATA, 3: _DATA_V2}.get(header.get((1,), -1))
    if kind:
        pages.values += max(0, header.get((kind, _VALUES), 0))
        pages.has_deltas |= header.get((kind, _ENCODING[kind])) == _DELTA_BYTE_ARRAY


class _Cursor:
    def __init__(self, content: bytes, place: int) -> None:
        self._content, self.place = content, place

    def page(self) -> Fields:
        """Read a header, and pass over the page behind it."""
        header = self._struct(())
        if header.get((_PACKED_SIZE,), -1) < 0:
            raise pa.ArrowInvalid("A page has no size.")
        self.place += header[_PACKED_SIZE,]
        return header

    def _struct(self, path: tuple[int, ...]) -> Fields:
        fields: Fields = {}
        number = 0
        while byte := self._byte():
            step, kind = divmod(byte, 16)
            number = number + step if step else self._signed()
            if kind in _INTEGERS:
                fields[*path, number] = self._signed()
            elif kind == _STRUCT and len(path) < _DEEPEST:
                fields |= self._struct((*path, number))
            elif kind == _BINARY:
                length = self._unsigned()
                self.place += length
            elif kind not in (_TRUE, _FALSE):
                raise pa.ArrowInvalid("A page's header cannot be read.")
        return fields

    def _signed(self) -> int:
        zigzag = self._unsigned()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _unsigned(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            value |= ((byte := self._byte()) & 127) << shift
            if byte < 128:
                return value
        raise pa.ArrowInvalid("A page's header cannot be read.")

    def _byte(self) -> int:
        if not 0 <= self.place < len(self._content):
            raise pa.ArrowInvalid("A page lies outside it.")
        self.place += 1
        return self._content[self.place - 1]
