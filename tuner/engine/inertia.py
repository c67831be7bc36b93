"""Schedules for the inertia: high to explore, low to settle."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tuner.engine.dimensions import Array
from tuner.engine.motion import spread

HIGH, LOW = 0.9, 0.4


@dataclass(frozen=True)
class Situation:
    progress: float
    """The share of the budget that is spent."""
    improvement: float
    """The share of recent steps that bettered their particle's best."""
    positions: Array


def _linear(now: Situation) -> float:
    return HIGH + (LOW - HIGH) * now.progress


def _three_phase(now: Situation) -> float:
    return HIGH + (LOW - HIGH) * _ramp(now.progress, 0.3, 0.7)


def _adaptive(now: Situation) -> float:
    return LOW + (HIGH - LOW) * now.improvement


def _fuzzy(now: Situation) -> float:
    """Four rules, each weighted by how far its two conditions hold."""
    uniform_spread = math.sqrt(now.positions.shape[1] / 12)
    wide = _ramp(spread(now.positions) / uniform_spread, 0.02, 0.5)
    improving = _ramp(now.improvement, 0.02, 0.3)
    tight, stalled = 1 - wide, 1 - improving
    return (
        wide * improving * 0.73  # exploring well: carry on
        + wide * stalled * LOW  # wandering: settle
        + tight * improving * 0.6  # closing in: refine
        + tight * stalled * HIGH  # stuck: break out
    )


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


SCHEDULES: dict[str, Callable[[Situation], float]] = {
    "linear": _linear,
    "three-phase": _three_phase,
    "adaptive": _adaptive,
    "fuzzy": _fuzzy,
}
FOLLOW_THE_BUDGET = ("linear", "three-phase")
