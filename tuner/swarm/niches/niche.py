"""What has been learned of one space of a list, and where its next trial may go."""

import math

import numpy as np
from scipy.spatial.distance import cdist

from tuner.engine.arrays import Array, Mask
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial
from tuner.swarm.guide.acquisition import Acquisition, Guide, observe

_RIDGE = 0.1

_TRUST_RADIUS, _RADIUS_PER_STALLED_TRIAL = 0.2, 0.02
"""A leader from a portfolio is already near the best, so moves stay within this share of each range
around it. The region widens a little for each trial without a gain."""
_PORTFOLIO_WORTH_IN_TRIALS = 75
"""For the same reason, the guide seeks gains as fine as it would after this many trials."""
_TWINS_WITHIN = 0.03
"""A move is a twin of an earlier trial within this distance for each axis. It could beat that
trial only by luck, and would add nothing to a blend with it."""


class CostModel:
    """A ridge regression of log seconds on the point, since most settings multiply the time."""

    def __init__(self, axes: int) -> None:
        self._gram = np.diag(np.r_[1e-9, np.full(axes, _RIDGE)])
        self._moments = np.zeros(axes + 1)

    def learn(self, point: Array, seconds: float) -> None:
        terms = np.r_[1, point - 0.5]
        self._gram += np.outer(terms, terms)
        self._moments += terms * math.log(seconds)

    def relative(self, points: Array) -> Array:
        """Return the expected time at each point, relative to that at the middle of the space."""
        return np.asarray(np.exp((points - 0.5) @ np.linalg.solve(self._gram, self._moments)[1:]))


class Niche:
    """One space of a list, with its own leader, personal bests, guide and cost model.

    `axes` marks the axes of the whole space that belong to this one. Trials are compared by their
    smoothed scores.
    """

    def __init__(self, plan: Plan, axes: Mask) -> None:
        self._plan = plan
        self.axes = axes
        self._guide = Guide(plan.space.is_ordered[axes])
        self._costs = CostModel(int(axes.sum()))
        self.leader: Trial | None = None
        self.personal_bests: dict[int, Trial] = {}
        """Each particle's best trial in this niche."""
        self.n_trials = 0
        self.stall = 0
        """How many of its trials have ended since the leader."""
        self.cost = 0.0

    def learn(self, trial: Trial, point: Array) -> None:
        """Take in a finished trial, which was at this point of the whole space."""
        smoothed, best_of = trial.smoothed(), self._plan.objectives.best
        self.leader = best_of([self.leader or smoothed, smoothed])
        if own := best_of([self.personal_bests.get(trial.particle, smoothed), smoothed]):
            self.personal_bests[trial.particle] = own
        self.n_trials += 1
        self.stall = 0 if self.leader is smoothed else self.stall + 1
        self.cost += trial.cost
        self._guide.learn(observe(self._plan, smoothed, self.leader, point[self.axes]))
        if trial.cost and trial.folds:
            self._costs.learn(point[self.axes], trial.cost / len(trial.folds))

    def trust_region(self) -> tuple[Array, Array]:
        """Return the lowest and the highest position that a move may reach. Categories are free."""
        assert self.leader
        centre = np.array(self.leader.position)
        radius = _TRUST_RADIUS + _RADIUS_PER_STALLED_TRIAL * self.stall
        radii = np.where(self._plan.space.is_ordered, radius, 1)
        return centre - radii, centre + radii

    def acquisition(self, pending: list[Array]) -> Acquisition:
        """Return a function that rates points of the whole space by their expected improvement.

        The improvement is divided by the expected cost, and fades to nothing near an earlier trial.
        `pending` holds the points of this niche's trials whose results are not known yet.
        """
        pending = [point[self.axes] for point in pending]
        improvement = self._guide.acquisition(_PORTFOLIO_WORTH_IN_TRIALS + self.n_trials, pending)
        tried = np.array([each.point for each in self._guide.remembered()] + pending)
        radius = _TWINS_WITHIN * self.axes.sum()

        def rate(points: Array) -> Array:
            own = points[:, self.axes]
            novelty = np.minimum(cdist(own, tried).min(axis=1) / radius, 1) ** 8
            return np.asarray(improvement(own) * novelty / self._costs.relative(own))

        return rate
