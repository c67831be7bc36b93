"""Operations on whole Arrow columns of text, which are quick since no cell goes through Python."""

import re
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tuner.engine.arrays import Array, Indices, Mask

TEXT = pa.large_string()
REPEATED_TEXT = pa.dictionary(pa.int32(), TEXT)
"""The type of a column that holds each distinct text once, as Parquet files and workbooks do."""
FEW = 50
"""Python handles up to this many texts in less time than it takes to call Arrow."""

_SPACE, _TILDE = ord(" "), ord("~")
_LOWER_CASE, _MULTIPLIER = np.uint64(0x2020202020202020), np.uint64(0x9E3779B97F4A7C15)
_BYTES_AT_ONCE = 2**18  # so that they stay in the processor's cache


def is_text(array: pa.ChunkedArray) -> bool:
    return array.type in (TEXT, REPEATED_TEXT)


def lengths(texts: pa.Array | pa.ChunkedArray) -> Indices:
    """Return the length of each text in bytes, with 0 for a null."""
    if isinstance(texts, pa.ChunkedArray) and pa.types.is_dictionary(texts.type):
        return np.concatenate([np.empty(0, int), *map(lengths, texts.chunks)])
    if pa.types.is_dictionary(texts.type):
        return np.asarray(pc.binary_length(texts.dictionary).take(texts.indices).fill_null(0))
    return np.asarray(pc.binary_length(texts).fill_null(0))


def is_blank(array: pa.ChunkedArray) -> Mask:
    """Return a mask of the cells that are null, empty or only white space."""
    if not is_text(array):
        return np.asarray(array.is_null())
    return np.concatenate([np.empty(0, bool), *map(_is_blank, array.chunks)])


def _is_blank(texts: pa.Array) -> Mask:
    if texts.type == REPEATED_TEXT:
        with_null = np.append(_is_blank(texts.dictionary), True)
        return np.asarray(with_null[texts.indices.fill_null(-1).to_numpy()])
    return np.asarray((lengths(texts) == 0) | np.asarray(pc.utf8_is_space(texts).fill_null(True)))


def may_need_tidying(texts: pa.Array) -> Mask:
    """Return a mask of the texts that are not just printable ASCII words with single spaces.

    It looks at the bytes, because a regular expression takes many times as long.
    """
    found = np.zeros(len(texts), dtype=bool)
    if not len(texts):
        return found
    letters, ends = _bytes_of(texts)
    for start in range(ends[0], ends[-1], _BYTES_AT_ONCE):
        part = letters[start : start + _BYTES_AT_ONCE + 1]
        is_space, is_wrong = part == _SPACE, part - np.uint8(_SPACE) > _TILDE - _SPACE
        is_wrong[1:] |= is_space[1:] & is_space[:-1]
        found[np.searchsorted(ends, start + np.flatnonzero(is_wrong), "right") - 1] = True
    filled = np.flatnonzero(np.diff(ends))
    found[filled] |= (letters[ends[filled]] == _SPACE) | (letters[ends[filled + 1] - 1] == _SPACE)
    return found


def fingerprints(texts: pa.Array) -> NDArray[np.uint64]:
    """Hash the first and last eight bytes of each ASCII text that is not empty, ignoring case."""
    letters, ends = _bytes_of(texts)
    is_ascii = np.asarray(pc.string_is_ascii(texts).fill_null(False))
    starts, sizes = ends[:-1][is_ascii], np.diff(ends)[is_ascii]
    padded = np.append(letters, np.zeros(8, np.uint8))
    eights = np.ndarray(len(letters) + 1, "<u8", padded, strides=(1,))  # from each byte on
    beyond = (8 * (8 - sizes.clip(1, 8))).astype(np.uint64)
    first = (eights[starts] | _LOWER_CASE) << beyond
    last = (eights[starts + (sizes - 8).clip(0)] | _LOWER_CASE) << beyond
    return np.asarray((first * _MULTIPLIER + last)[sizes > 0])


def _bytes_of(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the bytes of all the texts, and the offsets at which one ends and the next starts."""
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int64, len(texts) + 1, 8 * texts.offset)
    return np.frombuffer(data or b"", np.uint8)[: ends[-1]], ends


def joined(parts: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Concatenate columns. If their types differ, they all become text."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(TEXT) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


class TextMatcher:
    """Texts to search with regular expressions, by Arrow if they are many and by Python if few.

    Arrow compiles a pattern at every call, which is slow for a few texts. A pattern must mean the
    same to both libraries, and the texts must have no nulls or line breaks.
    """

    def __init__(self, texts: list[str] | pa.Array | pa.ChunkedArray) -> None:
        self._texts = texts

    @classmethod
    def of(cls, texts: "pd.Series[str]") -> Self:
        return cls(texts.tolist() if len(texts) <= FEW else pa.array(texts, TEXT))

    def contains(self, pattern: str) -> Mask:
        if isinstance(self._texts, list):
            return _mask(map(re.compile(pattern, re.ASCII).search, self._texts))
        return np.array(pc.match_substring_regex(self._texts, pattern), dtype=bool)

    def fullmatch(self, pattern: str) -> Mask:
        return self.contains(f"^(?:{pattern})$")

    def replace(self, pattern: str, new: str) -> "TextMatcher":
        if isinstance(self._texts, list):
            return TextMatcher([re.sub(pattern, new, text, flags=re.ASCII) for text in self._texts])
        return TextMatcher(pc.replace_substring_regex(self._texts, pattern, new))

    def filter(self, keep: Mask) -> "TextMatcher":
        if isinstance(self._texts, list):
            return TextMatcher(
                [text for text, is_kept in zip(self._texts, keep, strict=True) if is_kept]
            )
        return TextMatcher(self._texts.filter(pa.array(keep)))

    def upper(self) -> pd.Index:
        capitals: pd.Index = pd.Index(pc.utf8_upper(self._arrow()), dtype="str")
        return capitals

    def floats(self) -> Array:
        return np.asarray(self._arrow().cast(pa.float64()))

    def _arrow(self) -> pa.Array | pa.ChunkedArray:
        return pa.array(self._texts, TEXT) if isinstance(self._texts, list) else self._texts


def _mask(matches: Iterable[re.Match[str] | None]) -> Mask:
    return np.fromiter(map(bool, matches), dtype=bool)
