"""When a search moves on to a higher fidelity, such as more rows."""

from tuner.engine.plan import Plan
from tuner.swarm.niches.niche import Niche

_GROWTH = 3
_SPENT_BEFORE_GROWTH = 4
"""The fidelity grows once the trials so far have taken this many times as long as one trial at the
higher fidelity would."""
_SEARCH_TIME_SHARE = 0.55
"""A trial at the higher fidelity must be expected to end within this share of the time budget."""


def next_fidelity(plan: Plan, current: int, ranked: list[Niche], elapsed: float) -> int:
    """Return the fidelity of the next trial: `current`, or a few times that if the time allows.

    `ranked` holds the niches that have a leader, with the best first. Without a time budget, the
    fidelity never grows.
    """
    if not (plan.fidelity and plan.time_budget and ranked and (leader := ranked[0].leader)):
        return current
    axis = next(axis for axis in plan.space.axes if axis.name == plan.fidelity)
    highest = axis.dimension.value(1)
    # Go straight to the highest where the step after this one would be a short one.
    higher = highest if 1.5 * _GROWTH * current > highest else _GROWTH * current
    seconds = (leader.seconds or 0) * higher / leader.params[plan.fidelity]
    is_due = sum(niche.seconds for niche in ranked) >= _SPENT_BEFORE_GROWTH * seconds
    is_in_time = elapsed + seconds <= _SEARCH_TIME_SHARE * plan.time_budget
    return int(higher) if is_due and is_in_time else current
