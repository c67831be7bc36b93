"""How much a broken constraint costs: little at first, so that particles can cross, then all."""

from typing import Any

import numpy as np

from tuner.engine.dimensions import Array
from tuner.errors import InputError

_MILD_SHARE = 0.45
_LAST_MILD = 1e3
_STRICT = 1e12
_WORST_VIOLATION = 1e100


def total_violation(amounts: Any, rows: int) -> Array:
    """For each of `rows` points, the sum of what a penalty function gave above zero."""
    try:
        by_point = np.asarray(amounts, dtype=float).reshape(rows, -1)
    except (TypeError, ValueError):
        raise InputError(f"penalty must give numbers for each of {rows} points.") from None
    if amounts is None:
        raise InputError("penalty must return a number, but returned None.")
    excess = np.clip(np.nan_to_num(by_point, nan=_WORST_VIOLATION), 0, _WORST_VIOLATION)
    return np.asarray(excess.sum(axis=1))


def exchange_rate(merits: Array, violations: Array) -> float:
    """From a first round, the weight at which a typical violation costs a typical difference."""
    scored, broken = merits[np.isfinite(merits)] / 2, violations[violations > 0]
    difference = np.median(np.abs(scored - np.median(scored))) if len(scored) else 0.0
    return float((2 * difference or 1.0) / (np.median(broken) if len(broken) else 1.0))


def strictness(progress: float) -> float:
    return _LAST_MILD ** (progress / _MILD_SHARE) if progress < _MILD_SHARE else _STRICT
