"""Parsing numbers as people write them: thousands marks, decimal commas, currency and percent."""

import re

import numpy as np
import pandas as pd

from tuner.tables.columns.patterns import TextMatcher
from tuner.tables.options import DecimalMark

_CURRENCY = "[$€£¥₹₩₽]"
_GAP = " '\N{RIGHT SINGLE QUOTATION MARK}"


def _pattern(decimal: str, grouping: str) -> str:
    point, mark = re.escape(decimal), f"[{grouping}{_GAP}]"
    grouped = rf"[1-9]\d{{0,2}}(?:{mark}\d{{3}})+|[1-9]\d?(?:{mark}\d\d)+{mark}\d{{3}}"  # or lakhs
    return rf"[-+]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:e[-+]?\d+)?".replace(
        r"\d", "[0-9]"
    )


_MARKS = {"point": (".", ","), "comma": (",", ".")}


def parse_numbers(texts: "pd.Series[str]", decimal: DecimalMark) -> "pd.Series[float]":
    """Parse folded texts as numbers with this decimal mark, with NaN where that fails."""
    point, grouping = _MARKS[decimal]
    written = TextMatcher.of(texts)
    bare = (
        written.replace("\N{MINUS SIGN}", "-")
        .replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # accountants' negatives
        .replace(rf"^([-+]?){_CURRENCY} ?| ?(?:{_CURRENCY}|%)$", r"\1")
    )
    fits, values = bare.fullmatch(_pattern(point, grouping)), np.full(len(texts), np.nan)
    digits = bare.filter(fits).replace(f"[{grouping}{_GAP}+]", "").replace(f"[{point}]", ".")
    numbers = digits.floats().copy()
    # As an exponent, so that 7% is exactly the number that 0.07 is.
    if (is_percent := written.filter(fits).contains("%$") & ~digits.contains("e")).any():
        numbers[is_percent] = digits.filter(is_percent).replace("^(.+)$", r"\1e-2").floats()
    values[fits] = numbers
    values[written.fullmatch(r"[-+]?(?:inf|infinity|∞)")] = np.inf
    return pd.Series(values, texts.index, copy=False)
