"""Numbers as people write them: thousands marks, decimal commas, currency and percent signs."""

import re

import numpy as np
import pandas as pd

from tuner.tables.columns.patterns import Texts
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
    """Folded texts as numbers, with NaN for those that are none in this notation."""
    point, grouping = _MARKS[decimal]
    written = Texts.of(texts)
    bare = (
        written.replaced("\N{MINUS SIGN}", "-")
        .replaced(r"^\((.*)\)$|^(.*)-$", r"-\1\2")  # accountants' negatives
        .replaced(rf"^([-+]?){_CURRENCY} ?| ?(?:{_CURRENCY}|%)$", r"\1")
    )
    fits, values = bare.are(_pattern(point, grouping)), np.full(len(texts), np.nan)
    digits = bare.only(fits).replaced(f"[{grouping}{_GAP}+]", "").replaced(f"[{point}]", ".")
    numbers = digits.floats().copy()
    # As an exponent, so that 7% is exactly the number that 0.07 is.
    if (is_percent := written.only(fits).have("%$") & ~digits.have("e")).any():
        numbers[is_percent] = digits.only(is_percent).replaced("^(.+)$", r"\1e-2").floats()
    values[fits] = numbers
    values[written.are(r"[-+]?(?:inf|infinity|∞)")] = np.inf
    return pd.Series(values, texts.index, copy=False)
