"""The classic swarm moved as whole arrays, for objectives so cheap that bookkeeping would show."""

import numpy as np

from tuner.engine.dimensions import Array
from tuner.engine.flock import Flock, RuleStop
from tuner.engine.plan import Plan


class ClassicSwarm:
    """Ask and tell in turn. It keeps no history, so its memory does not grow."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._flock = Flock(plan.swarm, len(plan.space), plan.seed, plan.sign)
        self._rng = np.random.default_rng(plan.seed)
        for particle, params in enumerate(plan.warm_start):
            self._flock.starts[particle] = plan.space.position(params)
        self._particles = slice(0)
        self._fresh = np.ones(0, dtype=bool)

    def ask(self) -> Array:
        """The next positions: the whole swarm's, or one particle's if it is asynchronous."""
        flock, rules, rng, done = self._flock, self._plan.swarm, self._rng, self._flock.results
        count = rules.size if rules.update == "synchronous" or done == 0 else 1
        first = done % rules.size
        particles = self._particles = slice(
            first, first + min(count, (self._plan.n_trials or 0) - done)
        )
        x = flock.x[particles]
        if done == 0 or not flock.has_leader:
            self._fresh = np.ones(len(x), dtype=bool)
            return rng.random(x.shape) if done else flock.starts[particles]
        step = flock.pull(particles, x, flock.v[particles], rng, self._plan.progress(done))
        moved, self._fresh = flock.land(x, step, rng), flock.is_scattered[particles].copy()
        if self._fresh.any():
            moved[self._fresh] = rng.random(x.shape)[self._fresh]
        return moved

    def tell(self, positions: Array, merits: Array, violations: Array | None) -> Array:
        """Learn the results, at positions that a repair may have changed. Gives the velocities."""
        flock = self._flock
        velocities = positions - flock.x[self._particles]
        if self._fresh.any():
            velocities[self._fresh] = flock.start_velocities(int(self._fresh.sum()), self._rng)
        progress = self._plan.progress(flock.results)
        flock.learn(self._particles, positions, velocities, merits, violations, progress)
        return velocities

    def stop_rule(self) -> RuleStop | None:
        return self._flock.stop_rule()
