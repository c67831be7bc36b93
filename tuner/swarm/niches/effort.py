"""How the effort of a search is shared among its niches.

In both functions, `ranked` holds the niches that have a leader, with the best first.
"""

import math
from statistics import fmean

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
