"""The particles as arrays, with their memories. `Study` and `minimize` both move them here."""

import math
from typing import Literal

import numpy as np
from scipy.stats import qmc

from tuner.engine import motion, penalty
from tuner.engine.dimensions import Array
from tuner.engine.inertia import SCHEDULES, Situation
from tuner.engine.settings import SwarmRules
from tuner.engine.topology import TOPOLOGIES, Links

RuleStop = Literal["target_score", "patience", "min_spread"]

_STALL = 1e-9
"""A relative gain below this does not end a stall."""


class Flock:
    """Merits are scores for which higher is better, with minus infinity for a failure.

    A round is as many results as there are particles. `particles` arguments are slices.
    """

    def __init__(self, rules: SwarmRules, dimensions: int, seed: int, sign: int) -> None:
        self._rules, self._sign, size = rules, sign, rules.size
        # Used in the order of results alone, so replaying them replays it.
        self._rng = np.random.default_rng([seed, 0, 1])
        self.starts = _starting_positions(rules, dimensions, self._rng)
        self.x, self.v = self.starts.copy(), np.zeros((size, dimensions))
        self.is_scattered = np.zeros(size, dtype=bool)
        """Particles that a restart has sent to begin again."""
        self.best_merit = -math.inf
        """The best of any feasible result."""
        self.results = 0
        self._penalty_weight = 0.0
        self._own = self.x.copy(), np.full(size, -math.inf), np.zeros(size)
        self._heard = self._own if rules.update == "asynchronous" else _copy(self._own)
        self._exchange_rate = 1.0
        self._has_violations = False
        self._gained_at = self._improved = self._stalled_rounds = 0
        self._last_round_merit = -math.inf
        self._improvement = 1.0
        self._links = self._link()

    @property
    def has_leader(self) -> bool:
        return bool(self._heard[1].max() > -math.inf)

    @property
    def stall(self) -> int:
        """How many results have come in since the best."""
        return self.results - self._gained_at

    def learn(
        self,
        particles: slice,
        x: Array,
        v: Array,
        merits: Array,
        violations: Array | None,
        progress: float,
    ) -> None:
        own_x, own_merits, own_violations = self._own
        if violations is not None and violations.any():
            self._has_violations = True
        if self._has_violations and violations is not None:
            self._penalty_weight = self._exchange_rate * penalty.strictness(progress)
            standing = merits - self._penalty_weight * violations
            is_better = standing > self._standing(self._own)[particles]
            np.copyto(own_violations[particles], violations, where=is_better)
            top = merits.max(where=violations == 0, initial=-math.inf)
        else:
            is_better, top = merits > own_merits[particles], merits.max()
        np.copyto(own_x[particles], x, where=is_better[:, None])
        np.copyto(own_merits[particles], merits, where=is_better)
        self.x[particles], self.v[particles], self.is_scattered[particles] = x, v, False
        self.results += len(merits)
        self._improved += int(np.count_nonzero(is_better))
        if top > self.best_merit:
            self.best_merit, self._gained_at = float(top), self.results
        if self.results % self._rules.size == 0:
            self._end_round()

    def attractors(self, particles: slice) -> tuple[Array, Array]:
        """Each particle's own best position, and its neighbourhood's."""
        positions, standing = self._heard[0], self._standing(self._heard)
        informers = standing.argmax()
        if self._links is not None:
            links = self._links[particles]
            informers = links[np.arange(len(links)), standing[links].argmax(axis=1)]
        leading, own = positions[informers], positions[particles]
        if standing.min() > -math.inf:
            return own, leading
        # Whoever knows no good place follows those who do.
        leading = np.where(
            standing[informers, None] > -math.inf, leading, positions[standing.argmax()]
        )
        return np.where(standing[particles, None] > -math.inf, own, leading), leading

    def pull(
        self,
        particles: slice,
        x: Array,
        v: Array,
        rng: np.random.Generator,
        progress: float,
    ) -> Array:
        """A velocity by the rule for each row of `x`, before any limit."""
        rules, inertia = self._rules, self._rules.inertia
        if isinstance(inertia, str):
            inertia = SCHEDULES[inertia](Situation(progress, self._improvement, self.x))
        own, leading = self.attractors(particles)
        r1, r2 = rng.random((2, *x.shape))
        return motion.velocity(x, v, own, leading, inertia, rules.cognitive, rules.social, r1, r2)

    def land(self, x: Array, step: Array, rng: np.random.Generator) -> Array:
        """Where a step ends, under the speed limit and the boundary rule."""
        limit: float | Array = self._rules.speed_limit or math.inf
        if self._rules.adaptive_speed:
            limit = motion.adaptive_limit(self._rules.speed_limit or math.inf, self.v)
        moved = x + np.minimum(np.maximum(step, -limit), limit)
        return motion.BOUNDARIES[self._rules.boundary](moved, rng)

    def start_velocities(self, count: int, rng: np.random.Generator) -> Array:
        shape, limit = (count, self.x.shape[1]), self._rules.speed_limit or 0.5
        if self._rules.start_velocity == "zero":
            return np.zeros(shape)
        return rng.uniform(-limit, limit, shape)

    def stop_rule(self) -> RuleStop | None:
        rules = self._rules
        if rules.target_score is not None and self.best_merit >= self._sign * rules.target_score:
            return "target_score"
        if rules.patience and self.stall >= rules.patience:
            return "patience"
        if (
            rules.min_spread
            and self.results >= rules.size
            and motion.spread(self.x) < rules.min_spread
        ):
            return "min_spread"
        return None

    def _standing(self, memory: tuple[Array, ...]) -> Array:
        _, merits, violations = memory
        return merits - self._penalty_weight * violations if self._has_violations else merits

    def _end_round(self) -> None:
        rules, (_, merits, violations) = self._rules, self._own
        if self.results == rules.size:
            self._exchange_rate = penalty.exchange_rate(merits, violations)
        self._improvement = (self._improvement + self._improved / rules.size) / 2
        self._improved = 0
        is_stalled = not self.best_merit - self._last_round_merit > _STALL * abs(self.best_merit)
        self._last_round_merit = self.best_merit
        self._stalled_rounds = self._stalled_rounds + 1 if is_stalled else 0
        if self._stalled_rounds >= (rules.restart_after or math.inf):
            count = min(round(rules.restart_share * rules.size), rules.size - 1)  # the best stays
            worst = np.argsort(self._standing(self._own), kind="stable")[:count]
            self.is_scattered[worst], merits[worst], self._stalled_rounds = True, -math.inf, 0
        if rules.topology == "nearest" or (rules.topology == "random" and is_stalled):
            self._links = self._link()
        if self._heard is not self._own:
            self._heard = _copy(self._own)

    def _link(self) -> Links | None:
        link = TOPOLOGIES[self._rules.topology]
        return link(self.x, self._rules.neighbours, self._rng) if link else None


def _copy(memory: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
    return memory[0].copy(), memory[1].copy(), memory[2].copy()


def _starting_positions(rules: SwarmRules, dimensions: int, rng: np.random.Generator) -> Array:
    if rules.start == "uniform":
        return rng.random((rules.size, dimensions))
    positions = qmc.Sobol(dimensions, rng=rng).random_base2(math.ceil(math.log2(rules.size)))
    given = np.reshape([] if isinstance(rules.start, str) else rules.start, (-1, dimensions))
    return np.concatenate([given, positions])[: rules.size]
