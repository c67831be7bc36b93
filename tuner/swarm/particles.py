"""The particles as arrays, with their personal bests. Every kind of swarm moves them here."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from tuner.engine.arrays import Array, Indices
from tuner.engine.plan import Plan, RuleStop
from tuner.engine.settings import SwarmRules
from tuner.swarm import penalty
from tuner.swarm.bounds import BOUNDARIES
from tuner.swarm.diversity import spread
from tuner.swarm.inertia import SCHEDULES, SwarmState
from tuner.swarm.topology import TOPOLOGIES
from tuner.swarm.velocity import adaptive_limit, clamp, velocity

_LEAST_GAIN = 1e-9
"""A relative gain below this does not end a stall."""
_FASTEST_START = 0.5
"""Without a speed limit, a random first velocity spans at most half of a range."""


@dataclass
class _PersonalBests:
    """Each particle's best position so far, with its merit and its violation."""

    positions: Array
    merits: Array
    violations: Array

    def copy(self) -> "_PersonalBests":
        return _PersonalBests(self.positions.copy(), self.merits.copy(), self.violations.copy())


class Particles:
    """The particles' positions `x`, velocities `v` and personal bests.

    Merits are scores for which higher is better, with minus infinity for a failure. A *round* is as
    many results as there are particles. The argument `which` is a slice of the particles.
    """

    def __init__(self, plan: Plan) -> None:
        self._rules, self._objectives, size = plan.swarm, plan.objectives, plan.swarm.size
        # It is drawn from only as results come in, so a replay of the results repeats its draws.
        self._rng = np.random.default_rng([plan.seed, 0, 1])
        self.starts = _starting_positions(plan.swarm, len(plan.space), self._rng)
        self.x, self.v = self.starts.copy(), np.zeros(self.starts.shape)
        self.is_scattered = np.zeros(size, dtype=bool)
        """Marks the particles that a restart has sent to a new random position."""
        self.best_merit = -math.inf
        """The best merit of any feasible result."""
        self.results = 0
        self._bests = _PersonalBests(self.x.copy(), np.full(size, -math.inf), np.zeros(size))
        is_asynchronous = plan.swarm.update == "asynchronous"
        # A synchronous swarm hears of new bests only when the round is over.
        self._shared_bests = self._bests if is_asynchronous else self._bests.copy()
        self._neighbourhoods = self._draw_neighbourhoods()
        self._has_violations = False
        self._penalty_weight, self._exchange_rate = 0.0, 1.0
        self._gained_at = self._improved = self._stalled_rounds = 0
        self._last_round_merit = -math.inf
        self._improvement = 1.0

    @property
    def has_leader(self) -> bool:
        return bool(self._shared_bests.merits.max() > -math.inf)

    @property
    def stall(self) -> int:
        """How many results have come in since the best."""
        return self.results - self._gained_at

    def attractors(self, which: slice) -> tuple[Array, Array]:
        """Return p and g of the velocity rule: the personal bests and the neighbourhood bests."""
        positions, merits = self._shared_bests.positions, self._penalised(self._shared_bests)
        informers = merits.argmax()
        if self._neighbourhoods is not None:
            links = self._neighbourhoods[which]
            informers = links[np.arange(len(links)), merits[links].argmax(axis=1)]
        p, g = positions[which], positions[informers]
        if merits.min() > -math.inf:
            return p, g
        # A particle or a neighbourhood without a best follows one that has a best.
        g = np.where(merits[informers, None] > -math.inf, g, positions[merits.argmax()])
        return np.where(merits[which, None] > -math.inf, p, g), g

    def velocities(
        self, x: Array, v: Array, p: Array, g: Array, rng: np.random.Generator, progress: float
    ) -> Array:
        """Draw a new velocity for each row of `x`, before any speed limit."""
        rules, w = self._rules, self._rules.inertia
        if isinstance(w, str):
            w = SCHEDULES[w](SwarmState(progress, self._improvement, self.x))
        r1, r2 = rng.random((2, *x.shape))
        return velocity(x, v, p, g, w, rules.cognitive, rules.social, r1, r2)

    def moved(self, x: Array, v: Array, rng: np.random.Generator) -> Array:
        """Return x + v, under the speed limit and the boundary rule."""
        fixed = self._rules.speed_limit or math.inf
        limit = adaptive_limit(fixed, self.v) if self._rules.adaptive_speed else fixed
        return BOUNDARIES[self._rules.boundary](x + clamp(v, limit), rng)

    def start_velocities(self, count: int, rng: np.random.Generator) -> Array:
        shape, limit = (count, self.x.shape[1]), self._rules.speed_limit or _FASTEST_START
        if self._rules.start_velocity == "zero":
            return np.zeros(shape)
        return rng.uniform(-limit, limit, shape)

    def update(
        self,
        which: slice,
        x: Array,
        v: Array,
        merits: Array,
        violations: Array | None,
        progress: float,
    ) -> None:
        """Take in the results of a step: p ← x wherever x is better."""
        bests = self._bests
        if violations is not None and violations.any():
            self._has_violations = True
        if self._has_violations and violations is not None:
            self._penalty_weight = self._exchange_rate * penalty.strictness(progress)
            is_better = merits - self._penalty_weight * violations > self._penalised(bests)[which]
            np.copyto(bests.violations[which], violations, where=is_better)
            top = merits.max(where=violations == 0, initial=-math.inf)
        else:
            is_better, top = merits > bests.merits[which], merits.max()
        np.copyto(bests.positions[which], x, where=is_better[:, None])
        np.copyto(bests.merits[which], merits, where=is_better)
        self.x[which], self.v[which], self.is_scattered[which] = x, v, False
        self.results += len(merits)
        self._improved += int(np.count_nonzero(is_better))
        if top > self.best_merit:
            self.best_merit, self._gained_at = float(top), self.results
        if self.results % self._rules.size == 0:
            self._end_round()

    def stop_rule(self) -> RuleStop | None:
        rules, target = self._rules, self._rules.target_score
        if target is not None and self.best_merit >= self._objectives.merit(target):
            return "target_score"
        if rules.patience and self.stall >= rules.patience:
            return "patience"
        if rules.min_spread and self.results >= rules.size and spread(self.x) < rules.min_spread:
            return "min_spread"
        return None

    def _penalised(self, bests: _PersonalBests) -> Array:
        if not self._has_violations:
            return bests.merits
        return bests.merits - self._penalty_weight * bests.violations

    def _end_round(self) -> None:
        rules, bests = self._rules, self._bests
        if self.results == rules.size:
            self._exchange_rate = penalty.exchange_rate(bests.merits, bests.violations)
        self._improvement = (self._improvement + self._improved / rules.size) / 2
        self._improved = 0
        gain = self.best_merit - self._last_round_merit
        is_stalled = not gain > _LEAST_GAIN * abs(self.best_merit)
        self._last_round_merit = self.best_merit
        self._stalled_rounds = self._stalled_rounds + 1 if is_stalled else 0
        if self._stalled_rounds >= (rules.restart_after or math.inf):
            self._restart()
        if rules.topology == "nearest" or (rules.topology == "random" and is_stalled):
            self._neighbourhoods = self._draw_neighbourhoods()
        if self._shared_bests is not bests:
            self._shared_bests = bests.copy()

    def _restart(self) -> None:
        """Scatter the worst particles and erase their personal bests. The best always stays."""
        count = min(round(self._rules.restart_share * self._rules.size), self._rules.size - 1)
        worst = np.argsort(self._penalised(self._bests), kind="stable")[:count]
        self.is_scattered[worst], self._bests.merits[worst] = True, -math.inf
        self._stalled_rounds = 0

    def _draw_neighbourhoods(self) -> Indices | None:
        link = TOPOLOGIES[self._rules.topology]
        return link(self.x, self._rules.neighbours, self._rng) if link else None


def _starting_positions(rules: SwarmRules, dimensions: int, rng: np.random.Generator) -> Array:
    if rules.start == "uniform":
        return rng.random((rules.size, dimensions))
    positions = qmc.Sobol(dimensions, rng=rng).random_base2(math.ceil(math.log2(rules.size)))
    given = np.reshape([] if isinstance(rules.start, str) else rules.start, (-1, dimensions))
    return np.concatenate([given, positions])[: rules.size]
