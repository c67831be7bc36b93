"""Numbers as people write them: thousands marks, decimal commas, currency and percent signs."""

import re

import numpy as np
import pandas as pd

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
    bare = (
        texts.str.replace("\N{MINUS SIGN}", "-")
        .str.replace(r"^\((.*)\)$|^(.*)-$", r"-\1\2", regex=True)  # accountants' negatives
        .str.replace(rf"^([-+]?){_CURRENCY} ?| ?(?:{_CURRENCY}|%)$", r"\1", regex=True)
    )
    digits = bare[bare.str.fullmatch(_pattern(point, grouping))]
    digits = digits.str.replace(f"[{grouping}{_GAP}]", "", regex=True).str.replace(point, ".")
    # As an exponent, so that 7% is exactly the number that 0.07 is.
    is_percent = texts[digits.index].str.endswith("%") & ~digits.str.contains("e")
    values = digits.mask(is_percent, digits + "e-2").astype(float).reindex(texts.index)
    return values.mask(texts.str.fullmatch(r"[-+]?(?:inf|infinity|∞)"), np.inf)
