"""How the effort of a search is shared among its niches, when its fidelity grows, and when it ends.

Effort is counted by each trial's `cost`, which depends on no clock. In each function, `ranked`
holds the niches that have a leader, with the best first.
"""

import math
from collections.abc import Mapping
from statistics import fmean

from tuner.engine.plan import MOST_DEFAULT_TRIALS, Plan, RuleStop
from tuner.swarm.niches.niche import Niche

OPENING = 12
"""This many of the portfolio's settings are tried in order. The others wait for their niche's turn.
"""
_CONTENDERS, _CHANCES = 3, 2
"""Even in the opening, a niche with no part in the blend waits if it is below this rank, or if so
many of its trials have failed to get it one."""

_SHARE_DECAY = 0.4
"""Without a blend, each niche gets this fraction of the effort of the one ranked above it."""
_LEAST_SHARE = 0.04
"""With a blend, each niche gets its weight there, and this share besides."""
_PATIENCE_PER_AXIS = 2
"""This many trials without a gain, for each of a niche's axes, halve its share."""
_TRIAL_OVERHEAD = 0.5
"""Proposing and storing a trial counts as this share of an average trial's cost."""

_GROWTH = 3
_SPENT_BEFORE_GROWTH = 3
"""The fidelity grows once the trials so far have cost this many times as much as one trial at the
higher fidelity would."""
_SEARCH_TIME_SHARE = 0.45
"""A trial at the higher fidelity must be expected to end within this share of the time budget."""

_DEFAULT_PATIENCE, _TIMED_PATIENCE = 10, 60
"""A search has settled after so many trials without a real gain, by whether it was given time."""


def deferred_niches(ranked: list[Niche], weights: Mapping[Niche, float]) -> list[Niche]:
    """Return the niches whose settings in the opening wait until it is their turn."""
    tried = [niche for niche in ranked if weights and niche.n_trials >= _CHANCES]
    return [niche for niche in [*ranked[_CONTENDERS:], *tried] if niche not in weights]


def niches_by_turn(
    ranked: list[Niche], weights: Mapping[Niche, float], pending: list[Niche]
) -> list[Niche]:
    """Sort the niches so that the one that has had the least of its share comes first.

    `weights` are the niches' weights in any blend. `pending` holds the niche of each trial whose
    result is not known yet.
    """
    overhead = _TRIAL_OVERHEAD * fmean([niche.cost / niche.n_trials for niche in ranked] or [0])

    def effort_per_share(niche: Niche) -> float:
        trial_cost = niche.cost / niche.n_trials + overhead
        share = _SHARE_DECAY ** ranked.index(niche)
        if weights:
            share = weights.get(niche, 0) + _LEAST_SHARE * math.sqrt(share)
        share /= 1 + niche.stall / (_PATIENCE_PER_AXIS * int(niche.axes.sum()))
        return (niche.n_trials + pending.count(niche) + 1) * trial_cost / share

    return sorted(ranked, key=effort_per_share)


def highest_fidelity(plan: Plan) -> int:
    """Return the largest value of the plan's fidelity, or 0 if it has none."""
    axes = (axis for axis in plan.space.axes if plan.fidelity and axis.name == plan.fidelity)
    return next((int(axis.dimension.value(1)) for axis in axes), 0)


def next_fidelity(plan: Plan, current: int, ranked: list[Niche], elapsed: float) -> int:
    """Return the fidelity of the next trial: `current`, or a few times that once it is due."""
    if not (plan.fidelity and ranked and (leader := ranked[0].leader)):
        return current
    highest = highest_fidelity(plan)
    # Go straight to the highest where the step after this one would be a short one.
    higher = highest if 1.5 * _GROWTH * current > highest else _GROWTH * current
    growth = higher / leader.params[plan.fidelity]
    is_due = sum(niche.cost for niche in ranked) >= _SPENT_BEFORE_GROWTH * growth * leader.cost
    ends_at = elapsed + growth * (leader.seconds or 0)
    is_in_time = ends_at <= _SEARCH_TIME_SHARE * (plan.time_budget or math.inf)
    return higher if is_due and is_in_time else current


def why_to_stop(plan: Plan, ranked: list[Niche], asked: int, stall: int) -> RuleStop | None:
    """Return why a search with no number of trials should end, unless it should go on.

    So many trials have been `asked`, and the last `stall` results brought no gain beyond luck.
    """
    own = asked - len(plan.warm_start)  # the user's trials are all run, and come on top
    if plan.n_trials or own <= 0:
        return None
    if own >= OPENING and stall >= (_TIMED_PATIENCE if plan.time_budget else _DEFAULT_PATIENCE):
        return "settled"
    if plan.time_budget or not plan.default_budget:
        return None
    is_spent = sum(niche.cost for niche in ranked) >= plan.default_budget
    is_over = (is_spent and own >= OPENING / 2) or own >= MOST_DEFAULT_TRIALS
    return "default_budget" if is_over else None
