"""One column's cells, tidied and without the marks of missing values."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tuner.engine.arrays import Array, Indices
from tuner.tables.spelling import MISSING_AMONG_NUMBERS, MISSING_ANYWHERE, fold, tidy

_USUAL_GAPS = pa.array(["", "NA", "?"], pa.large_string())


class Cells:
    """Work is done once for each distinct text, and `spread` gives it back to the rows."""

    def __init__(
        self,
        name: str,
        array: pa.ChunkedArray,
        lines: NDArray[np.int64],
        missing: Iterable[str] = (),
        stores_types: bool = False,
    ) -> None:
        self.is_duration = pa.types.is_duration(array.type)
        if self.is_duration:
            seconds = array.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s")
            array = pa.chunked_array([pa.array(seconds, from_pandas=True)])
        self.name, self._array, self._lines = name, array, lines
        self._missing = {fold(mark) for mark in missing}
        self.is_declared_text = stores_types and not self.is_typed
        """Whether the file stores this column as text, where it stores others as numbers."""
        self.is_na_a_word = False
        """Whether NA is North America or the like. Set it before anything is read."""

    @property
    def has_na_among_codes(self) -> bool:
        """Whether NA stands among codes such as EU and APAC, and so may be one."""
        if self.text is None or "na" in self._missing or pc.index(self._array, "NA").as_py() < 0:
            return False
        texts = self._encoded[1]
        return bool(texts.str.fullmatch("[A-Z]{2,5}|").all() and (texts != "").sum() > 2)

    @property
    def text(self) -> pa.ChunkedArray | None:
        """The cells as they were written, unless the file stores them as numbers."""
        return None if self.is_typed else self._array

    @property
    def has_marks(self) -> bool:
        """Whether some cell spells out that it has no value."""
        return int((self._encoded[1].str.strip() != "").sum()) > len(self.values)

    def line_with(self, text: str) -> int | None:
        """The first line on which a cell is exactly this text."""
        is_wanted = self.text is not None and fold(text) not in self._missing
        row = pc.index(self._array, text).as_py() if is_wanted else -1
        return None if row < 0 else self.line_of(row)

    def line_of(self, row: int) -> int:
        return int(self._lines[row])

    @property
    def plain_numbers(self) -> Array | None:
        """The column as numbers, if it holds nothing but numbers as programs write them."""
        numbers = None if self._missing and not self.is_typed else self._cast(pa.float64())
        if numbers is None:
            return None
        values = np.asarray(numbers.to_numpy(zero_copy_only=False))
        if not self._missing:
            return values
        marks = pd.to_numeric(pd.Series(list(self._missing), dtype="str"), errors="coerce").dropna()
        return np.where(np.isin(values, marks), np.nan, values)

    def plain_dates(self, zoned: bool) -> pd.Series | None:
        """The column as dates, if all are in the ISO form, and all or none have a zone."""
        kind = pa.timestamp("us", "UTC" if zoned else None)
        dates = None if self._missing or self.is_typed else self._cast(kind)
        return None if dates is None else pd.Series(dates.to_numpy(zero_copy_only=False))

    def _cast(self, kind: pa.DataType) -> pa.ChunkedArray | None:
        with suppress(pa.ArrowInvalid):
            for part in (self._array[:100], self._array):  # failing is slow, so try a little first
                if not self.is_typed and pc.any(is_gap := pc.is_in(part, _USUAL_GAPS)).as_py():
                    part = pc.if_else(is_gap, None, part)
                cast = pc.cast(part, kind, safe=False)
            return cast
        return None

    @property
    def is_typed(self) -> bool:
        """Whether the file itself says what these values are, so that no notation is in doubt."""
        return not pa.types.is_large_string(self._array.type)

    @cached_property
    def _encoded(self) -> tuple[Indices, "pd.Series[str]"]:
        encoded = (
            pc.cast(self._array, pa.large_string())
            .fill_null("")
            .dictionary_encode()
            .combine_chunks()
        )
        return encoded.indices.to_numpy(), pd.Series(encoded.dictionary, dtype="str")

    @cached_property
    def tidy(self) -> "pd.Series[str]":
        """The distinct texts that are not marks of a missing value."""
        texts = self._encoded[1].str.strip()
        is_odd = texts.str.contains(r"[^ -~]|  ")
        texts = texts.mask(is_odd, texts[is_odd].map(tidy))
        is_missing = _folded(texts).isin(MISSING_ANYWHERE | self._missing)
        return texts[~is_missing | ((texts == "NA") & self.is_na_a_word)]

    @cached_property
    def folded(self) -> "pd.Series[str]":
        return _folded(self.tidy)

    @cached_property
    def values(self) -> "pd.Series[str]":
        """`folded`, without the further marks that mean "missing" among numbers and dates."""
        return self.folded[~self.folded.isin(MISSING_AMONG_NUMBERS)]

    @cached_property
    def counts(self) -> "pd.Series[int]":
        """How many rows have each distinct text."""
        return pd.Series(np.bincount(self._encoded[0], minlength=len(self._encoded[1])))

    def rows_with(self, parsed: pd.Series) -> int:
        return int(self.counts[parsed.dropna().index].sum())

    def spread(self, parsed: pd.Series) -> pd.Series:
        codes, texts = self._encoded
        return pd.Series(parsed.reindex(texts.index).array.take(codes))

    def where(self, distinct: int) -> str:
        """Where a distinct text first occurs, to begin a message."""
        line = self._lines[np.argmax(self._encoded[0] == distinct)]
        return f"Line {line} has {self.tidy[distinct][:60]!r} in column {self.name!r}"


def _folded(texts: "pd.Series[str]") -> "pd.Series[str]":
    is_odd = texts.str.contains(r"[^ -~]")
    return texts.str.lower().mask(is_odd, texts[is_odd].map(fold))
