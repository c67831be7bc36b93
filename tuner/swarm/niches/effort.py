"""How the effort of a search is shared among its niches, and when its fidelity grows.

In each function, `ranked` holds the niches that have a leader, with the best first.
"""

import math
from statistics import fmean

from tuner.engine.plan import Plan
from tuner.swarm.niches.niche import Niche

_CONTENDERS = 3
"""This many of the best niches get through the rest of their portfolio without pending."""
_PORTFOLIO_TIME_SHARE = 0.15
"""After this share of a time budget, even those niches wait."""

_SHARE_DECAY = 0.4
"""Each niche's share of the effort is this fraction of the share of the one ranked above it."""
_PATIENCE_PER_AXIS = 2
"""This many trials without a gain, for each of a niche's axes, halve its share."""
_TRIAL_OVERHEAD = 0.25
"""Proposing and storing a trial counts as this share of an average trial's time."""

_GROWTH = 3
_SPENT_BEFORE_GROWTH = 4
"""The fidelity grows once the trials so far have taken this many times as long as one trial at the
higher fidelity would."""
_SEARCH_TIME_SHARE = 0.55
"""A trial at the higher fidelity must be expected to end within this share of the time budget."""


def deferred_niches(ranked: list[Niche], elapsed: float, time_budget: float | None) -> list[Niche]:
    """Return the niches whose further portfolio settings wait until it is their turn."""
    is_late = elapsed > _PORTFOLIO_TIME_SHARE * (time_budget or math.inf)
    return ranked if is_late else ranked[_CONTENDERS:]


def niches_by_turn(ranked: list[Niche], pending: list[Niche], *, by_time: bool) -> list[Niche]:
    """Sort the niches so that the one that has had the least of its share comes first.

    Effort is counted in trials or, `by_time`, in seconds. `pending` holds the niche of each trial
    whose result is not known yet.
    """
    overhead = _TRIAL_OVERHEAD * fmean([niche.seconds / niche.n_trials for niche in ranked] or [0])

    def effort_per_share(niche: Niche) -> float:
        trial_cost = niche.seconds / niche.n_trials + overhead if by_time else 1.0
        patience = _PATIENCE_PER_AXIS * int(niche.axes.sum())
        share = _SHARE_DECAY ** ranked.index(niche) / (1 + niche.stall / patience)
        return (niche.n_trials + pending.count(niche) + 1) * trial_cost / share

    return sorted(ranked, key=effort_per_share)


def next_fidelity(plan: Plan, current: int, ranked: list[Niche], elapsed: float) -> int:
    """Return the fidelity of the next trial: `current`, or a few times that if the time allows.

    Without a time budget, the fidelity never grows.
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
