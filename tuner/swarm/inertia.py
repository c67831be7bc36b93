"""Schedules for the inertia weight. A high weight explores, and a low one settles."""

from collections.abc import Callable
from dataclasses import dataclass

from tuner.engine.arrays import Array
from tuner.engine.settings import HIGH_INERTIA, LOW_INERTIA, Schedule
from tuner.swarm.diversity import spread, uniform_spread

_FALLING_PHASE = 0.3, 0.7
"""The shares of the budget between which a three-phase schedule falls."""
_TIGHT_TO_WIDE = 0.02, 0.5
"""The spreads at which a swarm counts as tight and as wide, as shares of a uniform swarm's."""
_STALLED_TO_IMPROVING = 0.02, 0.3
_CRUISING, _REFINING = 0.73, 0.6
"""The usual constant inertia, and one that contracts a little faster."""


@dataclass(frozen=True)
class SwarmState:
    """What an inertia schedule may depend on."""

    progress: float
    """The share of the budget that is spent."""
    improvement: float
    """The share of recent steps that bettered their particle's best."""
    positions: Array


def _linear(now: SwarmState) -> float:
    return HIGH_INERTIA + (LOW_INERTIA - HIGH_INERTIA) * now.progress


def _three_phase(now: SwarmState) -> float:
    return HIGH_INERTIA + (LOW_INERTIA - HIGH_INERTIA) * _ramp(now.progress, *_FALLING_PHASE)


def _adaptive(now: SwarmState) -> float:
    return LOW_INERTIA + (HIGH_INERTIA - LOW_INERTIA) * now.improvement


def _fuzzy(now: SwarmState) -> float:
    """Blend four fuzzy rules, each weighted by how far its two conditions hold."""
    wide = _ramp(spread(now.positions) / uniform_spread(now.positions.shape[1]), *_TIGHT_TO_WIDE)
    improving = _ramp(now.improvement, *_STALLED_TO_IMPROVING)
    tight, stalled = 1 - wide, 1 - improving
    return (
        wide * improving * _CRUISING  # exploring well: carry on
        + wide * stalled * LOW_INERTIA  # wandering: settle
        + tight * improving * _REFINING  # closing in: refine
        + tight * stalled * HIGH_INERTIA  # stuck: break out
    )


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


SCHEDULES: dict[Schedule, Callable[[SwarmState], float]] = {
    "linear": _linear,
    "three-phase": _three_phase,
    "adaptive": _adaptive,
    "fuzzy": _fuzzy,
}
