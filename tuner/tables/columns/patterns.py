"""Regular expressions over a column's texts."""

import re
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tuner.engine.arrays import Array, Mask
from tuner.tables.columns.texts import FEW, TEXT


class Texts:
    """Arrow searches many, and Python a few, because Arrow compiles the pattern at every call.

    A pattern must therefore mean the same to both. The texts have no nulls or line breaks.
    """

    def __init__(self, texts: list[str] | pa.Array | pa.ChunkedArray) -> None:
        self._texts = texts

    @classmethod
    def of(cls, texts: "pd.Series[str]") -> Self:
        return cls(texts.tolist() if len(texts) <= FEW else pa.array(texts, TEXT))

    def have(self, pattern: str) -> Mask:
        if isinstance(self._texts, list):
            return _mask(map(re.compile(pattern, re.ASCII).search, self._texts))
        return np.array(pc.match_substring_regex(self._texts, pattern), dtype=bool)

    def are(self, pattern: str) -> Mask:
        return self.have(f"^(?:{pattern})$")

    def replaced(self, pattern: str, new: str) -> "Texts":
        if isinstance(self._texts, list):
            return Texts([re.sub(pattern, new, text, flags=re.ASCII) for text in self._texts])
        return Texts(pc.replace_substring_regex(self._texts, pattern, new))

    def only(self, keep: Mask) -> "Texts":
        if isinstance(self._texts, list):
            return Texts([text for text, is_kept in zip(self._texts, keep, strict=True) if is_kept])
        return Texts(self._texts.filter(pa.array(keep)))

    def upper(self) -> pd.Index:
        capitals: pd.Index = pd.Index(pc.utf8_upper(self._arrow()), dtype="str")
        return capitals

    def floats(self) -> Array:
        return np.asarray(self._arrow().cast(pa.float64()))

    def _arrow(self) -> pa.Array | pa.ChunkedArray:
        return pa.array(self._texts, TEXT) if isinstance(self._texts, list) else self._texts


def _mask(matches: Iterable[re.Match[str] | None]) -> Mask:
    return np.fromiter(map(bool, matches), dtype=bool)
