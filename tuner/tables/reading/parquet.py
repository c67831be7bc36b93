"""Splitting a Parquet file into cells, which keep the types that the file stores."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from tuner.errors import InputError
from tuner.tables.columns.texts import REPEATED_TEXT, TEXT
from tuner.tables.reading.grid import Grid, Source

_BATCH_CELLS, _FEWEST_BATCH_ROWS = 1_000_000, 1000
_DICTIONARY_ENCODINGS = {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}
_DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
"""Arrow cannot read a column that has these as a dictionary."""
_SMALL_INTEGERS = (np.int8, np.int16, np.int32)


def recognises(content: bytes) -> bool:
    return content.startswith(b"PAR1\x15")


def split(source: Source) -> Grid:
    with _as_input_errors():
        return _ParquetFile(source).whole()


def batches(source: Source) -> Iterable[Grid]:
    with _as_input_errors():
        return _ParquetFile(source)


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError:  # Arrow's is one of its own errors too
        raise
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(f"The Parquet file is damaged: {error}") from None


class _ParquetFile:
    """A Parquet file, which gives its cells either `whole` or, when iterated, in batches.

    Parquet stores a *leaf* for each plain column, and one for each part of a nested column.
    """

    def __init__(self, source: Source) -> None:
        self._source = source
        file = self._open()
        self._footer, self._fields = file.metadata, list(file.schema_arrow)
        self._groups = list(range(self._footer.num_row_groups))
        rows = sum(max(0, self._footer.row_group(i).num_rows) for i in self._groups)
        source.check_size(max(rows, self._footer.num_rows), self._footer.num_columns)
        self._leaves: dict[int, list[int]] = {}
        """The leaves of each field that may be read. A list never is, as it can have any size."""
        first = 0
        for index, field in enumerate(self._fields):
            leaves = list(range(first, first := first + _leaf_count(field.type)))
            is_list = any(self._footer.schema.column(leaf).max_repetition_level for leaf in leaves)
            is_label = field.name.startswith("__index_level_")  # pandas's row labels
            if not (is_list or is_label or pa.types.is_nested(field.type)):
                self._leaves[index] = leaves

    def _open(self, **options: object) -> pyarrow.parquet.ParquetFile:
        path, content = self._source.path, self._source.content
        given = pa.OSFile(str(path)) if path else pa.BufferReader(content)
        return pyarrow.parquet.ParquetFile(given, pre_buffer=False, **options)

    def whole(self) -> Grid:
        """Read all the cells, a column at a time so that only one is ever held in two forms."""
        groups = list(map(self._footer.row_group, self._groups))
        size, repeated = 0, []
        for leaf in chain.from_iterable(self._leaves.values()):
            chunks = [group.column(leaf) for group in groups]
            size += sum(chunk.total_uncompressed_size for chunk in chunks)
            encodings = {name for chunk in chunks for name in chunk.encodings}
            if encodings & _DICTIONARY_ENCODINGS and not encodings & _DELTA_ENCODINGS:
                repeated.append(leaf)
        self._source.check_unpacked(size)
        reader = self._open(read_dictionary=repeated).reader
        columns = {}
        for index, own in self._leaves.items():
            column = reader.read_all(own).column(0)
            column.validate(full=True)
            if (cells := cells_of(column)) is not None:
                columns[index] = _narrowed(cells)
        rows = {len(column) for column in columns.values()}
        if len(rows) > 1:
            raise pa.ArrowInvalid("Its columns differ in length.")
        grid = self._grid(columns, 0, max(rows, default=0))
        self._source.check_unpacked(grid.unpacked_size)
        return grid

    def __iter__(self) -> Iterator[Grid]:
        first = 0
        with _as_input_errors():
            for batch in self._stored_batches():
                batch.validate(full=True)
                columns = zip(self._readable, batch.columns, strict=True)
                cells = {index: _as_cells(pa.chunked_array([column])) for index, column in columns}
                yield self._grid(cells, first, batch.num_rows)
                first += batch.num_rows
        if not first:
            yield split(self._source.in_memory())

    @cached_property
    def _readable(self) -> list[int]:
        """The fields that can become cells. A binary one can only if all of it is valid text."""

        def is_readable(index: int) -> bool:
            kind = self._fields[index].type
            batches = self._stored_batches([index]) if _is_bytes(kind) else []
            parts = chain([[pa.nulls(0, kind)]], (batch.columns for batch in batches))
            return all(cells_of(pa.chunked_array(part)) is not None for part in parts)

        return list(filter(is_readable, self._leaves))

    def _stored_batches(self, fields: list[int] | None = None) -> Iterator[pa.RecordBatch]:
        leaves = [leaf for index in fields or self._readable for leaf in self._leaves[index]]
        rows = max(_FEWEST_BATCH_ROWS, _BATCH_CELLS // (1 + len(leaves)))
        reader = self._open(buffer_size=2**16).reader
        for group in self._groups:  # given all at once, Arrow keeps what it has read
            yield from reader.iter_batches(rows, [group], leaves, use_threads=False)

    def _grid(self, columns: dict[int, pa.ChunkedArray], first_row: int, rows: int) -> Grid:
        """Make a grid of these columns, with the rows numbered as lines below a header would be."""
        if not columns:
            raise InputError("The Parquet file has no column of numbers, dates or text.")
        notes = [
            f"Column {field.name!r} holds {field.type} values and was passed over."
            for index, field in enumerate(self._fields)
            if index not in columns and not field.name.startswith("__index_level_")
        ]
        header, lines = [self._fields[i].name for i in columns], first_row + 2 + np.arange(rows)
        return Grid(header, list(columns.values()), lines, ",", notes, is_exact=True)


def _leaf_count(kind: pa.DataType) -> int:
    stored = kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind
    return sum(_leaf_count(stored.field(i).type) for i in range(stored.num_fields)) or 1


def _is_bytes(kind: pa.DataType) -> bool:
    return "binary" in str(getattr(kind, "storage_type", kind))


def _is_bytes_or_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), TEXT, pa.binary(), pa.large_binary())


def _narrowed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast whole numbers to the smallest type that holds them, to save memory."""
    if pa.types.is_integer(column.type) and column.null_count < len(column):
        low, high = pc.min_max(column).as_py().values()
        for small in _SMALL_INTEGERS:
            if np.iinfo(small).min <= low and high <= np.iinfo(small).max:
                return column.cast(pa.from_numpy_dtype(small))
    return column


def cells_of(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return numbers and durations as they are and other types as text, or None if that fails."""
    try:
        return column if column.type == TEXT else _as_cells(column)
    except MemoryError:
        raise
    except pa.ArrowException:
        return None


def _as_cells(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type) and _is_bytes_or_text(column.type.value_type):
        return column.cast(REPEATED_TEXT)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if isinstance(column.type, pa.ExtensionType):  # pandas's periods and intervals
        column = pa.chunked_array([pa.array(column.to_pandas().astype("str"), from_pandas=True)])
    if pa.types.is_decimal(column.type):
        column = column.cast(pa.large_string())  # by way of text, so that 0.1 is the usual 0.1
        with suppress(pa.ArrowInvalid):  # whole numbers too long for 64 bits stay codes
            is_whole = not pc.any(pc.match_substring_regex(column, "[.eE]")).as_py()
            column = column.cast(pa.int64() if is_whole else pa.float64())
    if pa.types.is_timestamp(column.type):
        zone = pa.scalar("Z" if column.type.tz else "", pa.large_string())
        text = column.cast(pa.timestamp("us"), safe=False).cast(pa.large_string())  # in UTC
        column = pc.binary_join_element_wise(text, zone, pa.scalar("", pa.large_string()))
    stays = (pa.types.is_integer, pa.types.is_floating, pa.types.is_duration)
    return column if any(is_so(column.type) for is_so in stays) else column.cast(pa.large_string())
