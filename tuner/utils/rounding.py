"""The formatting of scores, settings and counts for people to read."""

import math
from collections.abc import Iterable, Mapping

_USUAL_DIGITS, _MOST_DIGITS = 4, 15
_LEADERS = 5


def score_text(score: float | None, digits: int = _USUAL_DIGITS) -> str:
    """Format a score, with more digits where it would otherwise read as a perfect 1."""
    if score is None:
        return ""
    if 0 < (gap := abs(1 - score)) < 0.001:
        digits = max(digits, min(_MOST_DIGITS + 1, 1 - math.floor(math.log10(gap))))
    is_large = 10**digits <= abs(score) + 0.5 < 1e12
    return f"{score:.0f}" if is_large else f"{score:.{digits}g}"


def result_text(result: float | Mapping[str, float] | None, digits: int = _USUAL_DIGITS) -> str:
    """Format a score, or the scores of several objectives with their names."""
    if isinstance(result, Mapping):
        return ", ".join(f"{name}={score_text(score)}" for name, score in result.items())
    return score_text(result, digits)


def digits_to_tell_apart(best_first: Iterable[float]) -> int:
    """Return the fewest digits with which the best few distinct scores read differently."""
    distinct = dict.fromkeys(float(f"{score:.{_MOST_DIGITS - 2}g}") for score in best_first)
    best = list(distinct)[:_LEADERS]
    return next(
        digits
        for digits in range(_USUAL_DIGITS, _MOST_DIGITS + 1)
        if len({score_text(score, digits) for score in best}) == len(best)
    )


def rounded(value: object) -> str:
    """Format a value for a table's cell, with floats rounded and None as empty text."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 or abs(value) > 1e12 else f"{value:.0f}"
    return "" if value is None else str(value)


def setting(value: object) -> str:
    """Format a parameter's value, with floats rounded and None as "None"."""
    return _as_float(rounded(value)) if isinstance(value, float) else str(value)


def exact_setting(value: object) -> str:
    """Format a parameter's value with enough digits to fit the same model again."""
    return _as_float(f"{value:.12g}") if isinstance(value, float) else str(value)


def _as_float(digits: str) -> str:
    """Keep a whole float a float. To scikit-learn, 1.0 is all the columns and 1 is one column."""
    return f"{digits}.0" if digits.lstrip("-").isdigit() else digits


def settings_line(params: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in params.items())


def rows_have(count: int) -> str:
    """Return the start of a sentence about so many rows: "1 row has" or "2 rows have"."""
    return "1 row has" if count == 1 else f"{count} rows have"


def rows_among(count: int, total: int) -> str:
    """Return a count of rows with their total, such as "3 of 1,000 rows"."""
    return "the only row" if total == 1 else f"{count:,} of {total:,} rows"


def counted(count: int, thing: str) -> str:
    """Return a count with its noun, such as "1 trial" or "2 trials"."""
    return f"{count} {thing}{'' if count == 1 else 's'}"
