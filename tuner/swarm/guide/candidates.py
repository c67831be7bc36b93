"""The moves that a guided particle weighs before it takes one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.space import INACTIVE, Space
from tuner.swarm.guide.acquisition import Acquisition
from tuner.swarm.particles import Particles

MOVES = 64
"""How many moves are drawn at first, and again in each refinement."""
_REFINEMENTS, _REFINED_MOVES = 3, 4
"""In each of this many refinements, variations of the few best moves are rated too."""

# The values below were chosen on the benchmarks' tasks, by the mean regret.
_JOINING_SHARE = 0.5
"""This share of the moves goes straight to the leader, and changes only an axis or two there."""
_JITTER_SIZES = 0.03, 0.4
"""The finest and the coarsest random nudge, as shares of a range."""
_JITTERED_AXES, _REFINED_AXES = 0.2, 0.4
"""The share of the axes that is nudged in a first move, and in a variation."""
_DRAWN_BELOW, _LEADERS_BELOW, _OWN_BELOW = 0.3, 0.75, 0.92
"""Thresholds on a uniform draw, by which a move's category is a random one, the leader's or the
personal best's. Above the last, the category stays."""
_REFINED_CATEGORIES, _LEAP_CATEGORIES = 0.1, 0.15
"""The share of the categories that a variation, or a leap, draws afresh."""
_SWITCH_AFTER, _SWITCH_SHARE = 4, 0.35
"""After this many results without a gain, this share of the trials tries another category."""
_LEAP_AFTER, _LEAP_SHARE = 8, 0.6
"""After this many results without a gain, this share of the other trials leaps around a best."""
_LEAP_SIZE, _LEAP_AXES = 0.12, 4
"""A leap's size as a share of a range, and how many axes it changes. On many more axes, it would
land far from anything good."""
_LEAPS_FROM_OWN_BEST = 0.3
_LEAP_MOVES = 6
"""The guide chooses among this few leaps, so that it cannot steer back to its own favourite."""


@dataclass(frozen=True)
class Attractors:
    """The personal best and the leader that a particle is drawn to, and how it may move."""

    own: Array
    leading: Array
    """The leader's position as one row or, if each move has its own leader, a row for each."""
    stall: int
    """How many results have come in since the leader's."""
    is_free: Mask
    """Marks the axes on which the particle may move."""
    may_leap: bool = True
    """It is false where trainings are pruned, since the guide then takes long shots itself."""
    refinements: int = _REFINEMENTS


@dataclass(frozen=True)
class Candidates:
    """The possible moves of one particle. `x` has a copy of its position for each move."""

    space: Space
    particles: Particles
    x: Array
    attractors: Attractors
    rate: Acquisition
    rng: np.random.Generator

    @property
    def _leader(self) -> Array:
        """The position of the first move's leader."""
        return np.asarray(np.atleast_2d(self.attractors.leading)[0])

    def groups(self, steps: Array) -> Iterator[Array]:
        """Yield groups of positions, each sorted best first. `steps` are drawn velocities."""
        stall, rng = self.attractors.stall, self.rng
        if (
            stall >= _SWITCH_AFTER
            and rng.random() < _SWITCH_SHARE
            and (axes := self._switchable_axes())
        ):
            yield self._category_switches(steps, rng.choice(axes))
        elif self.attractors.may_leap and stall >= _LEAP_AFTER and rng.random() < _LEAP_SHARE:
            yield self._leaps()
        yield _best_first(*self._refined_moves(steps))

    def _refined_moves(
        self, steps: Array, confine: Callable[[Array], Array] = lambda moves: moves
    ) -> tuple[Array, Array]:
        """Return moves and variations of the best of them, with their ratings."""
        x, rng, is_ordered = self.x, self.rng, self.space.is_ordered
        is_joining = rng.random((MOVES, 1)) < _JOINING_SHARE
        steps = np.where(is_joining, self.attractors.leading - x, steps)
        moves = self.particles.moved(x, steps + self._jitter(_JITTERED_AXES), rng)
        if not is_ordered.all():
            # Nothing lies between two categories, so they are inherited.
            draw = rng.random(x.shape)
            cases = [draw < _DRAWN_BELOW, is_joining | (draw < _LEADERS_BELOW), draw < _OWN_BELOW]
            categories = np.select(
                cases, [rng.random(x.shape), self.attractors.leading, self.attractors.own], x
            )
            moves = confine(np.where(is_ordered, moves, categories))
        ratings = self.rate(moves)
        for _ in range(self.attractors.refinements):
            promising = _best_first(moves, ratings)[:_REFINED_MOVES]
            bases = promising.repeat(MOVES // _REFINED_MOVES, axis=0)
            varied = confine(self._varied(bases, self._jitter(_REFINED_AXES), _REFINED_CATEGORIES))
            moves = np.concatenate([moves, varied])
            ratings = np.concatenate([ratings, self.rate(varied)])
        return moves, ratings

    def _is_active(self) -> Mask:
        """Mark the axes that are free, and active at the leader's position."""
        is_active = self.space.point(self._leader) != INACTIVE
        return np.asarray(is_active & self.attractors.is_free)

    def _switchable_axes(self) -> list[int]:
        """Return the leader's active axes that have more than one category."""
        axes = np.flatnonzero(~self.space.is_ordered & self._is_active()).tolist()
        return [axis for axis in axes if len(list(self.space.axes[axis].dimension.grid())) > 1]

    def _category_switches(self, steps: Array, axis: int) -> Array:
        """Return moves that leave the leader's category on this axis.

        Otherwise a category whose first trials were badly set would never be tuned as much as the
        leader's has been.
        """
        dimension = self.space.axes[axis].dimension
        [taken] = dimension.snap(self._leader[[axis]])
        others = [unit for unit in dimension.grid() if unit != taken]

        def confine(moves: Array) -> Array:
            is_loyal = dimension.snap(moves[:, axis]) == taken
            moves[is_loyal, axis] = self.rng.choice(others, is_loyal.sum())
            return moves

        moves, ratings = self._refined_moves(steps, confine)
        return _best_first(moves[ratings >= 0], ratings[ratings >= 0])

    def _leaps(self) -> Array:
        """Return a few random leaps to the surroundings of a best.

        On a rough surface the best is partly luck, and the guide then rates highest its near copies
        and the far corners. Luckier settings lie in between, so here the guide gets little choice.
        """
        rng, shape = self.rng, self.x.shape
        bases = np.where(
            rng.random((MOVES, 1)) < _LEAPS_FROM_OWN_BEST,
            self.attractors.own,
            self.attractors.leading,
        )
        share = _LEAP_AXES / max(1, np.sum(self.space.is_ordered & self._is_active()))
        leaps = _LEAP_SIZE * rng.standard_normal(shape) * (rng.random(shape) < share)
        moves = self._varied(bases, leaps, _LEAP_CATEGORIES)
        ratings = self.rate(moves)
        few = np.flatnonzero(ratings >= 0)[:_LEAP_MOVES]
        return _best_first(moves[few], ratings[few])

    def _varied(self, bases: Array, nudges: Array, redrawn_share: float) -> Array:
        """Return moves to `bases`, with numbers nudged and a share of the categories redrawn."""
        x, rng, is_ordered = self.x, self.rng, self.space.is_ordered
        moves = self.particles.moved(x, bases - x + nudges, rng)
        if is_ordered.all():
            return moves
        categories = np.where(rng.random(x.shape) < redrawn_share, rng.random(x.shape), bases)
        return np.where(is_ordered, moves, categories)

    def _jitter(self, share: float) -> Array:
        """Draw Gaussian nudges from fine to coarse, on about this share of the axes."""
        rng, shape = self.rng, self.x.shape
        finest, coarsest = map(math.log, _JITTER_SIZES)
        scale = np.exp(rng.uniform(finest, coarsest, (MOVES, 1)))
        return scale * rng.standard_normal(shape) * (rng.random(shape) < share)


def _best_first(moves: Array, ratings: Array) -> Array:
    return moves[np.argsort(-ratings, kind="stable")]
