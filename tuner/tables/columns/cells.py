"""One column's cells, tidied and without the marks of missing values."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.extensions import ExtensionArray

from tuner.engine.arrays import Array, Indices, Values
from tuner.tables.columns.texts import (
    FEW,
    REPEATED_TEXT,
    TEXT,
    fingerprints,
    is_text,
    joined,
    lengths,
    may_need_tidying,
)
from tuner.tables.spelling import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE, fold, tidy

_USUAL_GAPS = ["", "NA", "?"]
_GAPS, _NULL = pa.array(_USUAL_GAPS, TEXT), pa.scalar(None, TEXT)
_MARKS_AMONG_NUMBERS = pa.array(MISSING_AMONG_NUMBERS, TEXT)
_STRINGS = pd.StringDtype("pyarrow", na_value=np.nan)
_FIRST_CELLS, _FIRST_VALUES = 30, 1000


class Cells:
    """The cells of one column, before its kind is known.

    Each distinct text is tidied and parsed only once. The series here are indexed by a text's
    position among the distinct ones, and `to_rows` expands such a series to the column's rows.
    """

    def __init__(
        self,
        name: str,
        array: pa.ChunkedArray,
        lines: NDArray[np.int64],
        missing: Iterable[str] = (),
        stores_types: bool = False,
    ) -> None:
        self.is_duration = pa.types.is_duration(array.type)
        self._given = array
        if self.is_duration:
            seconds = array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
            array = pa.chunked_array([pa.array(seconds, from_pandas=True)])
        self.name, self._array, self._lines = name, array, lines
        self._missing = frozenset(map(fold, missing))
        self.is_typed = not is_text(array)
        """Whether the file itself says what these values are, so that no notation is in doubt."""
        self.is_declared_text = stores_types and not self.is_typed
        """Whether the file stores this column as text, where it stores others as numbers."""
        self.is_na_a_word = False
        """Whether NA is a code, such as North America. It must be set before any cell is read."""

    def __len__(self) -> int:
        return len(self._lines)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Join several batches of one column, as if the file had no other rows."""
        lines = np.concatenate([part._lines for part in parts])
        array = joined([part._given for part in parts])
        return cls(parts[0].name, array, lines, parts[0]._missing)

    def without_caches(self) -> "Cells":
        """Return a copy that holds none of the results that were computed from these cells."""
        return Cells(self.name, self._given, self._lines, self._missing)

    @cached_property
    def head(self) -> "Cells":
        """The first rows, which are enough to rule out most kinds for a long column."""
        rows = 2 * _FIRST_VALUES
        head = Cells(self.name, self._array[:rows], self._lines[:rows], self._missing)
        head.is_na_a_word = self.is_na_a_word
        return head

    @property
    def first_values(self) -> "pd.Series[str]":
        """The first thousand of `values`, which are found without tidying a whole long column."""
        values = (self.head if self.has_varied_head else self).values
        return values if len(values) <= _FIRST_VALUES else values[:_FIRST_VALUES]

    @cached_property
    def has_varied_head(self) -> bool:
        """Whether the column is long and most of its first texts differ."""
        if len(self) <= 10 * _FIRST_VALUES or len(self.head._encoded[1]) < _FIRST_VALUES:
            return False
        return len(self.head.values) >= _FIRST_VALUES

    @property
    def has_na_among_codes(self) -> bool:
        """Whether NA stands among codes such as EU and APAC, and so may be one."""
        if self.is_typed or "na" in self._missing or self._first_row_with("NA") < 0:
            return False
        texts = self._distinct
        return bool(texts.str.fullmatch("[A-Z]{2,5}|").all() and (texts != "").sum() > 2)

    @property
    def has_leading_zeros(self) -> bool:
        """Whether some cell is a whole number with a leading zero, such as 007."""
        if self.is_typed:
            return False
        texts = self._encoded[1] if self._array.type == REPEATED_TEXT else self._array
        low = texts.filter(pc.less(texts, pa.scalar("1", TEXT)))  # quicker than the expression
        return bool(pc.any(pc.match_substring_regex(low.unique(), r"^\s*0[0-9]+\s*$")).as_py())

    @property
    def has_marks(self) -> bool:
        """Whether some cell marks a missing value with a text, such as ? or n/a."""
        return int((self._distinct.str.strip() != "").sum()) > len(self.values)

    def line_with(self, text: str) -> int | None:
        """Return the first line on which a cell is exactly this text, or None."""
        is_wanted = not self.is_typed and fold(text) not in self._missing
        row = self._first_row_with(text) if is_wanted else -1
        return None if row < 0 else self.line_of(row)

    def _first_row_with(self, text: str) -> int:
        if self._array.type != REPEATED_TEXT:
            return int(pc.index(self._array, text).as_py())
        codes, texts = self._encoded
        distinct = pc.index(texts, text).as_py()
        return -1 if distinct < 0 else int(np.argmax(codes == distinct))

    def line_of(self, row: int) -> int:
        """Return the line of the file on which a row is."""
        return int(self._lines[row])

    @property
    def plain_numbers(self) -> Array | None:
        """The column as numbers if all are written as programs write them, and otherwise None."""
        numbers = None if self._missing and not self.is_typed else self._cast(pa.float64())
        return None if numbers is None else without_marks(numbers, self._missing)

    def plain_dates(self, zoned: bool) -> Values | None:
        """Return the column as dates if all are in ISO form and have a zone just if `zoned`."""
        kind = pa.timestamp("us", "UTC" if zoned else None)
        return None if self._missing or self.is_typed else self._cast(kind)

    def _cast(self, kind: pa.DataType) -> Values | None:
        with suppress(pa.ArrowInvalid):
            if self.is_typed:
                return np.asarray(self._array.cast(kind, safe=False).to_numpy())
            if self._array.type == REPEATED_TEXT:
                codes, texts = self._encoded
                return _cast_texts(texts, kind)[codes]
            return _cast_texts(self._array, kind)
        return None

    @cached_property
    def _encoded(self) -> tuple[Indices, pa.Array]:
        """Each row's index among the distinct texts, and those texts in order of appearance."""
        if self._array.type == REPEATED_TEXT:
            stored = self._array.combine_chunks()
            codes, used = pd.factorize(stored.indices.fill_null(-1).to_numpy())
            distinct = stored.dictionary.take(pa.array(used, mask=used < 0))
            encoded = distinct.fill_null("").dictionary_encode()
            return encoded.indices.to_numpy()[codes], encoded.dictionary
        texts = self._array.cast(TEXT) if self.is_typed else self._array
        encoded = (texts.fill_null("") if texts.null_count else texts).dictionary_encode()
        encoded = encoded.combine_chunks()
        return encoded.indices.to_numpy(), encoded.dictionary

    @cached_property
    def _distinct(self) -> "pd.Series[str]":
        return pd.Series(self._encoded[1], dtype="str")

    def distinct(self) -> tuple[Indices, list[str]]:
        """Return each row's index in a list of texts, and that list.

        A null is the empty text. For a few rows the list is simply the cells, with any repeats.
        """
        if len(self) <= FEW and not self.is_typed:
            return np.arange(len(self)), [text or "" for text in self._array.to_pylist()]
        return self._encoded[0], self._encoded[1].to_pylist()

    def word(self, text: str) -> str | None:
        """Return a cell's tidy text, or None if it marks a missing value."""
        tidied = tidy(text)
        folded = fold(tidied)
        is_mark = folded in MISSING_ANYWHERE or folded in self._missing
        return None if is_mark and not (self.is_na_a_word and tidied == "NA") else tidied

    def _words(self, texts: pa.Array) -> pa.Array:
        """Apply `word` to each text. Of many texts, only those that it may change go through it."""
        if len(texts) <= FEW:
            return pa.array(
                [(text and self.word(text)) or None for text in texts.to_pylist()], TEXT
            )
        marks = MISSING_ANYWHERE | self._missing
        may_change = may_need_tidying(texts)
        short = np.flatnonzero(lengths(texts) <= max(map(len, marks)))
        is_mark = pc.is_in(pc.ascii_lower(texts.take(short)), pa.array(list(marks), TEXT))
        may_change[short] |= np.asarray(is_mark)
        if not may_change.any():
            return texts
        asked = texts.filter(pa.array(may_change)).dictionary_encode()
        answers = pa.array(list(map(self.word, asked.dictionary.to_pylist())), TEXT)
        return pc.replace_with_mask(texts, pa.array(may_change), answers.take(asked.indices))

    @cached_property
    def _row_words(self) -> pa.ChunkedArray:
        if self._array.type == TEXT:
            return pa.chunked_array(list(map(self._words, self._array.chunks)), TEXT)
        codes, texts = self._encoded
        return pa.chunked_array([self._words(texts).take(codes)])

    @property
    def words(self) -> ExtensionArray:
        """The tidy text of each row, with NaN for a missing value."""
        return _strings(self._row_words)

    @property
    def mostly_differs(self) -> bool:
        """Whether a quick count proves that there are more distinct words than half the rows.

        Letter case is ignored. The count can be too low, so False proves nothing.
        """
        if not self.has_varied_head or self._array.type != TEXT:
            return False
        some = self._row_words[: len(self) * 2 // 3].chunks
        ordered = np.sort(np.concatenate([fingerprints(part) for part in some if len(part)]))
        return bool(np.count_nonzero(np.diff(ordered)) >= len(self) / 2)

    @cached_property
    def tidy(self) -> "pd.Series[str]":
        """The distinct texts that are not marks of a missing value."""
        places, texts = self._tidy
        return _series(texts, places)

    @cached_property
    def _tidy(self) -> tuple[Indices, pa.Array]:
        words = self._words(self._encoded[1])
        return np.flatnonzero(words.is_valid()), words.drop_null()

    def as_written(self, is_padded: bool) -> dict[str, str]:
        """Map each `tidy` text to its commonest spelling in the file, where the two differ.

        In a file that `is_padded`, the space around a cell is not part of its spelling.
        """
        places, tidied = self._tidy
        written = self._encoded[1].take(places)
        written = pc.utf8_trim_whitespace(written) if is_padded else written
        written = pc.replace_substring(written, "\0", "")  # NumPy and Postgres cannot hold it
        affected = tidied.filter(pc.not_equal(written, tidied))
        rivals = np.flatnonzero(pc.is_in(tidied, affected))
        rivals = rivals[np.argsort(-self.counts[places[rivals]], kind="stable")[::-1]]
        # A later pair replaces an earlier one, so the commonest spelling stays.
        pairs = zip(tidied.take(rivals).to_pylist(), written.take(rivals).to_pylist(), strict=True)
        return {text: spelling for text, spelling in dict(pairs).items() if text != spelling}

    @cached_property
    def folded(self) -> "pd.Series[str]":
        """The `tidy` texts without differences of letter case and character width."""
        return _series(self._folded, self._tidy[0])

    @cached_property
    def _folded(self) -> pa.Array:
        texts = self._tidy[1]
        folded, is_foreign = pc.ascii_lower(texts), pc.invert(pc.string_is_ascii(texts))
        if foreign := texts.filter(is_foreign).to_pylist():
            folded = pc.replace_with_mask(folded, is_foreign, pa.array(map(fold, foreign), TEXT))
        return folded

    @cached_property
    def values(self) -> "pd.Series[str]":
        """The `folded` texts without the marks of a missing number or date, such as a dash."""
        keep = ~np.asarray(pc.is_in(self._folded, _MARKS_AMONG_NUMBERS))
        return _series(self._folded.filter(pa.array(keep)), self._tidy[0][keep])

    @cached_property
    def counts(self) -> Indices:
        """The number of rows that have each distinct text."""
        return np.bincount(self._encoded[0], minlength=len(self._encoded[1]))

    def rows_with(self, parsed: pd.Series) -> int:
        """Count the rows whose text has a value in this series of distinct texts."""
        return int(self.counts[parsed.index.to_numpy()[pd.notna(parsed.values)]].sum())

    def to_rows(self, parsed: pd.Series) -> Values | ExtensionArray:
        """Expand a series over the distinct texts to one value or gap for each row."""
        codes, texts = self._encoded
        places = np.full(len(texts), -1)
        places[parsed.index.to_numpy()] = np.arange(len(parsed))
        values = parsed.to_numpy() if isinstance(parsed.dtype, np.dtype) else parsed.array
        return pd.api.extensions.take(values, places, allow_fill=True).take(codes)

    def where(self, distinct: int) -> str:
        """Return the start of a message that names the first line with this distinct text."""
        line = self._lines[np.argmax(self._encoded[0] == distinct)]
        return f"Line {line} has {self.tidy[distinct][:60]!r} in column {self.name!r}"


def _strings(texts: pa.Array | pa.ChunkedArray) -> ExtensionArray:
    return pd.arrays.ArrowStringArray(texts, dtype=_STRINGS)  # type: ignore[call-arg]


def _series(texts: pa.Array, places: Indices) -> "pd.Series[str]":
    return pd.Series(_strings(texts), pd.Index(places), copy=False)


def without_marks(numbers: Array, missing: frozenset[str]) -> Array:
    """Replace with NaN the numbers that the user named as marks of a missing value."""
    return np.where(np.isin(numbers, _as_numbers(missing)), np.nan, numbers) if missing else numbers


@lru_cache
def _as_numbers(marks: frozenset[str]) -> Values:
    return pd.to_numeric(pd.Series(list(marks), dtype="str"), errors="coerce").dropna().to_numpy()


def _cast_texts(texts: pa.Array | pa.ChunkedArray, kind: pa.DataType) -> Values:
    def cast(part: pa.Array | pa.ChunkedArray, has_gaps: bool) -> Values:
        part = pc.if_else(pc.is_in(part, _GAPS), _NULL, part) if has_gaps else part
        return np.asarray(part.cast(kind, safe=False).to_numpy(zero_copy_only=False))

    # Failing takes time for each cell that fails, so the first cells show what is worth a try.
    first = texts[:_FIRST_CELLS].to_pylist()
    filled = [text for text in first if text not in _USUAL_GAPS]
    if len(texts) > _FIRST_CELLS:
        pa.array(filled, TEXT).cast(kind, safe=False)
    if len(filled) < len(first):
        return cast(texts, has_gaps=True)
    try:
        return cast(texts, has_gaps=False)
    except pa.ArrowInvalid:
        if len(texts) <= _FIRST_CELLS:
            raise
    return cast(texts, has_gaps=True)
