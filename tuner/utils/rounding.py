"""Values as people like to read them."""

import math
from collections.abc import Iterable, Mapping

_USUAL_DIGITS, _MOST_DIGITS = 4, 15
_LEADERS = 5


def score_text(score: float | None, digits: int = _USUAL_DIGITS) -> str:
    """With more digits where it would read as 1, which for many metrics is perfect."""
    if score is None:
        return ""
    if 0 < (gap := abs(1 - score)) < 0.001:
        digits = max(digits, min(_MOST_DIGITS + 1, 1 - math.floor(math.log10(gap))))
    is_large = 10**digits <= abs(score) + 0.5 < 1e12
    return f"{score:.0f}" if is_large else f"{score:.{digits}g}"


def result_text(result: float | Mapping[str, float] | None, digits: int = _USUAL_DIGITS) -> str:
    """A score, or those of several objectives."""
    if isinstance(result, Mapping):
        return ", ".join(f"{name}={score_text(score)}" for name, score in result.items())
    return score_text(result, digits)


def digits_to_tell_apart(best_first: Iterable[float]) -> int:
    """The fewest with which the best few scores read differently, unless they are all but equal."""
    distinct = dict.fromkeys(float(f"{score:.{_MOST_DIGITS - 2}g}") for score in best_first)
    best = list(distinct)[:_LEADERS]
    return next(
        digits
        for digits in range(_USUAL_DIGITS, _MOST_DIGITS + 1)
        if len({score_text(score, digits) for score in best}) == len(best)
    )


def rounded(value: object) -> str:
    """None is an empty cell."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 or abs(value) > 1e12 else f"{value:.0f}"
    return "" if value is None else str(value)


def setting(value: object) -> str:
    """A parameter's value, of which None is one like any other."""
    return "None" if value is None else rounded(value)


def exact_setting(value: object) -> str:
    """With the digits that it takes to fit the same model again."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def settings_line(params: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in params.items())


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'' if count == 1 else 's'}"
