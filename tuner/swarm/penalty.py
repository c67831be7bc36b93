"""The penalty for a broken constraint. It is mild at first, so that particles can cross it."""

import numpy as np
from numpy.typing import ArrayLike

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan
from tuner.engine.values import Params
from tuner.errors import InputError

_MILD_SHARE, _LAST_MILD = 0.45, 1e3
"""Over this share of the budget, the penalty's weight grows by this factor."""
_STRICT = 1e12
"""After that, the weight is so large that any feasible point beats any infeasible one."""
_WORST_VIOLATION = 1e100
"""This violation stands for infinity and NaN, and can still be multiplied by the weight."""


def total_violation(amounts: ArrayLike | None, rows: int) -> Array:
    """Sum the positive amounts that a penalty function returned, for each of `rows` points."""
    try:
        by_point = np.asarray(amounts, dtype=float).reshape(rows, -1)
    except (TypeError, ValueError):
        raise InputError(f"penalty must give numbers for each of {rows} points.") from None
    if amounts is None:
        raise InputError("penalty must return a number, but returned None.")
    excess = np.clip(np.nan_to_num(by_point, nan=_WORST_VIOLATION), 0, _WORST_VIOLATION)
    return np.asarray(excess.sum(axis=1))


def violation_of(plan: Plan, params: Params) -> float:
    """Return how far these parameters break the plan's constraints, or zero if they do not."""
    return float(total_violation(plan.penalty(dict(params)), 1)[0]) if plan.penalty else 0.0


def exchange_rate(merits: Array, violations: Array) -> float:
    """Return the penalty weight at which a typical violation costs a typical gap in merit."""
    scored, broken = merits[np.isfinite(merits)] / 2, violations[violations > 0]
    difference = np.median(np.abs(scored - np.median(scored))) if len(scored) else 0.0
    return float((2 * difference or 1.0) / (np.median(broken) if len(broken) else 1.0))


def strictness(progress: float) -> float:
    """Return the factor on the exchange rate once this share of the budget is spent."""
    return _LAST_MILD ** (progress / _MILD_SHARE) if progress < _MILD_SHARE else _STRICT
