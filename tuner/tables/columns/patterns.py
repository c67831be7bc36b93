"""Applying regular expressions to a column's texts."""

import re
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tuner.engine.arrays import Array, Mask
from tuner.tables.columns.texts import FEW, TEXT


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
