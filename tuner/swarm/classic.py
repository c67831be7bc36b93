"""The textbook particle swarm, vectorised for functions so cheap that bookkeeping would show."""

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan, RuleStop
from tuner.swarm.particles import Particles


class ClassicSwarm:
    """A swarm whose `ask` and `tell` alternate. It keeps no history, so its memory is constant."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._particles = Particles(plan)
        self._rng = np.random.default_rng(plan.seed)
        for particle, params in enumerate(plan.warm_start):
            self._particles.starts[particle] = plan.space.position(params)
        self._which = slice(0)
        self._fresh = np.ones(0, dtype=bool)

    def ask(self) -> Array:
        """Return the whole swarm's next positions, or one particle's if it is asynchronous."""
        particles = self._particles
        rules = self._plan.swarm
        rng = self._rng
        done = self._particles.results
        count = rules.size if rules.update == "synchronous" or done == 0 else 1
        first = done % rules.size
        which = self._which = slice(first, first + min(count, (self._plan.n_trials or 0) - done))
        x = particles.x[which]
        if done == 0 or not particles.has_leader:
            self._fresh = np.ones(len(x), dtype=bool)
            return rng.random(x.shape) if done else particles.starts[which]
        p, g = particles.attractors(which)
        step = particles.velocities(x, particles.v[which], p, g, rng, self._plan.progress(done))
        moved, self._fresh = particles.moved(x, step, rng), particles.is_scattered[which].copy()
        if self._fresh.any():
            moved[self._fresh] = rng.random(x.shape)[self._fresh]
        return moved

    def tell(self, positions: Array, merits: Array, violations: Array | None) -> Array:
        """Learn the results, at positions that a repair may have changed. Return the velocities."""
        particles = self._particles
        velocities = positions - particles.x[self._which]
        if self._fresh.any():
            velocities[self._fresh] = particles.start_velocities(int(self._fresh.sum()), self._rng)
        progress = self._plan.progress(particles.results)
        particles.update(self._which, positions, velocities, merits, violations, progress)
        return velocities

    def stop_rule(self) -> RuleStop | None:
        return self._particles.stop_rule()
