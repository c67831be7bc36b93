"""Recognising digits that are codes and not quantities, such as postcodes and order numbers."""

import pandas as pd

from tuner.tables.columns.cells import Cells
from tuner.tables.names import is_named_as_code

_DIGITS = r"[0-9]+"
_WITH_A_LETTER = r"[a-z]{1,4}[-_/]?[0-9]+[a-z]?|[0-9]+[-_/]?[a-z]|[0-9]+[-/][0-9]+"
_LONGEST_EXACT_FLOAT = 2**53
_FEWEST_ROW_NUMBERS = 15
_MOST_TYPO_SHARE = 0.05
_SHORTEST_CODE = 4
"""Shorter numbers, such as ages, often have the same width by chance."""


def why_codes(cells: Cells, largest: float) -> str | None:
    """Return the reason to read a column of digits as codes, or None to read it as numbers."""
    is_long = largest > _LONGEST_EXACT_FLOAT
    is_padded = cells.has_leading_zeros
    if not (is_long or is_padded or cells.is_declared_text):
        return None
    if not len(cells.values) or not cells.values.str.fullmatch(_DIGITS).all():
        return None
    if is_padded and not _is_padded_by_mistake(cells):
        return "has leading zeros"
    if is_long:
        return "has more digits than a number can hold"
    # A mark such as "?" is the usual reason why a program stored numbers as text.
    return "is stored as text" if cells.is_declared_text and not cells.has_marks else None


def _is_padded_by_mistake(cells: Cells) -> bool:
    """Return whether leading zeros are rare in a column of mixed widths, as 0815 beside 37."""
    padded = cells.values[cells.values.str.match("0[0-9]")]
    is_rare = cells.rows_with(padded) <= _MOST_TYPO_SHARE * cells.rows_with(cells.values)
    widths = cells.values.str.len()
    has_no_fixed_width = (widths != widths.mode()[0]).mean() > _MOST_TYPO_SHARE
    return bool(is_rare and has_no_fixed_width and not is_named_as_code(cells.name))


def are_codes_with_letters(cells: Cells, unparsed: "pd.Series[str]") -> bool:
    """Return whether the cells that are not numbers are codes, as R70417 beside 70416."""
    digits = cells.values.drop(unparsed.index)
    if not (unparsed.str.fullmatch(_WITH_A_LETTER).all() and digits.str.fullmatch(_DIGITS).all()):
        return False
    width = int(digits.str.len().median())
    is_one_width = width >= _SHORTEST_CODE and (digits.str.len() == width).mean() >= 0.95
    has_that_width = (unparsed.str.count("[0-9]") >= width).all()  # unlike 45k among 45000
    numbers = digits.astype(float)
    is_dense = len(digits) >= max(_FEWEST_ROW_NUMBERS, (numbers.max() - numbers.min()) / 2)
    counts_rows = is_dense and cells.rows_with(digits) == len(digits)
    return bool(is_named_as_code(cells.name) or (is_one_width and has_that_width) or counts_rows)
