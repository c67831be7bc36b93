"""The swarm of a study: it proposes each trial, one particle's step, from the history before it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.earlier import LearnedFrom
from tuner.engine.history import History
from tuner.engine.plan import Plan, RuleStop
from tuner.engine.space import INACTIVE
from tuner.engine.trial import Trial
from tuner.engine.values import Params
from tuner.errors import InputError
from tuner.swarm.guide.acquisition import OPEN_KEPT, Acquisition, Guide, observe
from tuner.swarm.guide.candidates import MOVES, Attractors, Candidates
from tuner.swarm.learning.experience import Experience
from tuner.swarm.particles import Particles
from tuner.swarm.penalty import violation_of

Proposal = tuple[Array, Params]
"""A position for a trial, with any parameter values that are to be kept exactly."""

_UNGUIDED_TRIALS = 3
"""This many trials stay on their starting positions, to give the guide its first observations."""
_UNGUIDED_LEARNED_TRIALS = 2
"""The same for starts from earlier studies, from which the guide knows much already."""
_START_REACH = 0.7
"""The share of each range, around its middle, in which a guided swarm starts."""
_MOST_REPAIRS = 20_000
"""This many untried points may be repaired into tried ones before the space counts as used up."""
_BREAKS_A_CONSTRAINT = -2
"""The rating of an infeasible move, which is below that of a move that is likely to fail."""


class Swarm:
    """The usual `Sampler`. Trial n is a step of particle n modulo the swarm's size."""

    def __init__(self, plan: Plan, history: History) -> None:
        self._plan, self._rules, self._space = plan, plan.swarm, plan.space
        self._history = history
        self._particles = Particles(plan)
        self._guide = Guide(plan.space.is_ordered) if plan.swarm.guide else None
        self._experience = Experience(plan) if plan.earlier else None
        self._best: Trial | None = None
        self._smooth_best: Trial | None = None
        self._has_pruned_curves = False
        self._all_axes = np.ones(len(plan.space), dtype=bool)
        self._untried = [(plan.space.position(params), params) for params in self._first_params()]

    def stop_rule(self) -> RuleStop | None:
        self._catch_up()
        return self._particles.stop_rule()

    def learned_from(self) -> list[LearnedFrom]:
        if self._experience is None:
            return []
        self._catch_up()
        return self._experience.learned_from(self._guide.remembered() if self._guide else [])

    def propose(self, number: int) -> Trial | None:
        self._catch_up()
        particle = number % self._rules.size
        # A generator for each trial makes it independent of how the run got here.
        rng = np.random.default_rng([self._plan.seed, number])
        previous = self._history.trials.get(number - self._rules.size)
        if self._particles.is_scattered[particle]:
            previous = None
        for position, given in self._proposals(number, previous, rng):
            if self._plan.repair:
                repaired = self._plan.repair(self._space.params(position) | given)
                position, given = self._placed(repaired, position), repaired
            if self._history.has_visited(self._space.point(position)):
                continue
            params = self._space.restore(self._space.params(position) | given, position)
            # The step as it was taken, so a particle that hit a wall does not keep pushing at it.
            velocity = (
                position - previous.position
                if previous
                else self._particles.start_velocities(1, rng)[0]
            )
            violation = violation_of(self._plan, params)
            return Trial(number, particle, params, position.tolist(), velocity.tolist(), violation)
        return None

    def _first_params(self) -> Sequence[Params]:
        return [*self._plan.warm_start, *self._plan.portfolio]

    def _placed(self, repaired: Params, near: Array) -> Array:
        try:
            return self._space.position(repaired, near)
        except InputError as error:
            raise InputError(f"repair must return parameters inside the space. {error}") from None

    def _catch_up(self) -> None:
        """Learn the results that the next trial may depend on."""
        finished, window = self._history.finished, self._plan.window
        end = len(finished) if window is None else len(self._history.trials) - window + 1
        for trial in finished[self._particles.results : max(end, 0)]:
            self._learn(trial)

    def _learn(self, trial: Trial) -> None:
        plan, point = self._plan, self._history.points[trial.number]
        self._best = plan.objectives.best([self._best or trial, trial])
        self._has_pruned_curves |= trial.status == "pruned" and bool(trial.curve)
        self._update_particle(trial, observe(plan, trial, self._best, point).merit)
        if self._guide:
            smoothed = trial.smoothed()
            self._smooth_best = plan.objectives.best([self._smooth_best or smoothed, smoothed])
            observation = observe(plan, smoothed, self._smooth_best, point)
            if self._counts_as_failure(trial):
                observation = replace(observation, merit=-math.inf)
            self._guide.learn(observation)

    def _update_particle(self, trial: Trial, merit: float) -> None:
        self._particles.update(
            slice(trial.particle, trial.particle + 1),
            np.array([trial.position]),
            np.array([trial.velocity]),
            np.array([merit]),
            np.array([trial.violation]),
            self._plan.progress(trial.number),
        )

    def _counts_as_failure(self, trial: Trial) -> bool:
        """Return whether a trial broke a constraint that cannot be checked in advance."""
        return bool(trial.violation) and not self._plan.penalty

    def _proposals(
        self, number: int, previous: Trial | None, rng: np.random.Generator
    ) -> Iterator[Proposal]:
        """Yield proposals in order of preference. The first that is not a repeat is taken."""
        yield from self._warm_starts()
        yield from proposals_at(self._positions(number, previous, rng))

    def _warm_starts(self) -> Iterator[Proposal]:
        while self._untried:
            yield self._untried[0]
            del self._untried[0]  # only reached if it was a repeat

    def _positions(
        self, number: int, previous: Trial | None, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Yield groups of positions. Each group serves if all before it were repeats."""
        particles, rules, shape = self._particles, self._rules, (MOVES, len(self._space))
        particle = slice(number % rules.size, number % rules.size + 1)
        unguided = _UNGUIDED_LEARNED_TRIALS if self._experience else _UNGUIDED_TRIALS
        rate = self._move_acquisition(number) if number >= unguided else None
        if number < rules.size:
            x, v = particles.starts[particle], np.zeros(shape[1])
            is_given = isinstance(rules.start, list) and number < len(rules.start)
            is_first = number == len(self._plan.warm_start) + len(self._plan.portfolio)
            if self._experience and not is_given:
                is_first = False
                turn = max(0, number - len(self._plan.warm_start))
                if turn < unguided or not rate:
                    yield self._experience.starts[turn:]
            if self._guide and rules.start == "sobol" and (is_first or not rate):
                reach = 0 if is_first else _START_REACH  # the middle is the best first guess
                yield np.where(self._space.is_ordered, 0.5 + reach * (x - 0.5), x)
            elif is_given or not rate:
                yield x
        elif previous:
            x, v = np.array([previous.position]), np.array(previous.velocity)
        if particles.has_leader and (previous or number < rules.size):
            yield from self._steps(number, np.broadcast_to(x, shape), v, rate, rng)
        anywhere = rng.random(shape)
        yield anywhere[np.argsort(-rate(anywhere), kind="stable")] if rate else anywhere
        for point in islice(self._space.all_points(), number + _MOST_REPAIRS):
            if not self._history.has_visited(point):
                is_free = np.isnan(point) | (point == INACTIVE)
                yield np.where(is_free, rng.random(shape[1]), point)[None]

    def _steps(
        self, number: int, x: Array, v: Array, rate: Acquisition | None, rng: np.random.Generator
    ) -> Iterator[Array]:
        """Yield groups of moves by the velocity rule. `x` has a copy of the position for each."""
        particles, particle = self._particles, number % self._rules.size
        own, leading = self._attractors(particle, rng)
        if rate is None:
            steps = particles.velocities(x, v, own, leading, rng, self._plan.progress(number))
            yield particles.moved(x, steps, rng)
            return
        attractors = Attractors(
            own, leading, particles.stall, self._all_axes, not self._has_pruned_curves
        )
        if self._experience:
            attractors = self._experience.steered(attractors, rng)
        steps = self._draw_velocities(number, x, v, attractors, rng)
        yield from Candidates(self._space, particles, x, attractors, rate, rng).groups(steps)

    def _attractors(self, particle: int, rng: np.random.Generator) -> tuple[Array, Array]:
        return self._particles.attractors(slice(particle, particle + 1))

    def _draw_velocities(
        self, number: int, x: Array, v: Array, attractors: Attractors, rng: np.random.Generator
    ) -> Array:
        """Draw velocities that each keep a random share of `v`, so the guide may brake."""
        kept, progress = v * rng.random((MOVES, 1)), self._plan.progress(number)
        return self._particles.velocities(
            x, kept, attractors.own, attractors.leading, rng, progress
        )

    def _pending(self) -> list[Trial]:
        """Return the trials whose results the next trial may not depend on."""
        unlearned = self._history.finished[self._particles.results :]
        return sorted([*unlearned, *self._history.open.values()], key=lambda trial: trial.number)

    def _point_acquisition(self, number: int, pending: list[Array]) -> Acquisition | None:
        """Return the guide's acquisition function over points, or None without a guide."""
        if self._guide is None:
            return None
        experience, latest = self._experience, pending[-OPEN_KEPT:]
        advice = experience.advice(self._guide.remembered(), latest) if experience else None
        return self._guide.acquisition(number, pending, advice)

    def _move_acquisition(self, number: int) -> Acquisition | None:
        """Return the function that rates positions, or None while moves cannot be rated."""
        if self._particles.results < 2 or not self._particles.has_leader:
            return None
        pending = [self._history.points[trial.number] for trial in self._pending()]
        if (improvement := self._point_acquisition(number, pending)) is None:
            return None

        def rate(positions: Array) -> Array:
            ratings = improvement(self._space.points(positions))
            if self._plan.penalty is None:
                return ratings
            # A constraint is known without a trial, so none is spent where it is broken.
            moves = map(self._space.params, positions)
            violations = np.array([violation_of(self._plan, params) for params in moves])
            return np.where(violations > 0, _BREAKS_A_CONSTRAINT - violations, ratings)

        return rate


def proposals_at(groups: Iterable[Array]) -> Iterator[Proposal]:
    """Yield each position of each group. A group is only computed once it is needed."""
    for positions in groups:
        yield from ((position, {}) for position in positions)
