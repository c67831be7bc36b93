"""The moves that a guided particle weighs before it takes one."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.space import INACTIVE, Space
from tuner.swarm.particles import Particles

Rate = Callable[[Array], Array]
"""Higher is better. Below zero, a move breaks a constraint or is likely to fail."""

MOVES = 64
"""How many are drawn at first, and again in each refinement."""
_REFINEMENTS, _REFINED_MOVES = 3, 4
"""So many times, variations of the best few moves are rated too."""

# The values below were chosen on the benchmarks' tasks, by the mean regret.
_JOINING_SHARE = 0.5
"""Of the moves go straight to the leader, from where they can change just an axis or two."""
_JITTER_SIZES = 0.03, 0.4
"""From fine to coarse, as shares of a range."""
_JITTERED_AXES, _REFINED_AXES = 0.2, 0.4
"""The share of the axes that is nudged in a first move, and in a variation."""
_DRAWN_BELOW, _LEADERS_BELOW, _OWN_BELOW = 0.3, 0.75, 0.92
"""By a uniform draw, a category is new, the leader's, the particle's best, or else stays."""
_REFINED_CATEGORIES, _SCOUTED_CATEGORIES = 0.1, 0.15
"""The share of the categories that a variation, or a leap, draws afresh."""
_DEFECT_AFTER, _DEFECT_SHARE = 4, 0.35
"""After so many results without a gain, this share of the trials tries another category."""
_SCOUT_AFTER, _SCOUT_SHARE = 8, 0.6
"""After so many, this share of the others leaps around a best."""
_SCOUT_REACH, _SCOUT_AXES = 0.12, 4
"""A leap's size and its axes. On many more, it would land far from anything good."""
_SCOUTS_FROM_OWN_BEST = 0.3
_SCOUT_MOVES = 6
"""Few, so that the guide cannot steer a leap back to where it would have gone anyway."""


@dataclass(frozen=True)
class Pull:
    """What a particle is drawn to."""

    own: Array
    leading: Array
    """One row or, where each move has a leader of its own, a row for each."""
    stall: int
    """How many results have come in since the leader's."""
    is_free: Mask
    """The axes on which it may move."""
    may_scout: bool = True
    """Where trainings are pruned, most trials lose, and the guide takes long shots by itself."""


class Candidates:
    """The moves of one particle. `x` is its position, once for each move."""

    def __init__(
        self,
        space: Space,
        particles: Particles,
        x: Array,
        pull: Pull,
        rate: Rate,
        rng: np.random.Generator,
    ) -> None:
        self._space = space
        self._particles = particles
        self._x = x
        self._rate = rate
        self._rng = rng
        self._own, self._leading, self._pull = pull.own, np.atleast_2d(pull.leading), pull

    def groups(self, steps: Array) -> Iterator[Array]:
        """Groups of positions, best first. `steps` are draws of the velocity rule."""
        stall, rng = self._pull.stall, self._rng
        if stall >= _DEFECT_AFTER and rng.random() < _DEFECT_SHARE and (axes := self._choices()):
            yield self._defecting(steps, rng.choice(axes))
        elif self._pull.may_scout and stall >= _SCOUT_AFTER and rng.random() < _SCOUT_SHARE:
            yield self._scouting()
        yield _best_first(*self._searched(steps))

    def _searched(
        self, steps: Array, confine: Callable[[Array], Array] = lambda moves: moves
    ) -> tuple[Array, Array]:
        """Moves and variations of the best of them, with their ratings."""
        x, rng, is_ordered = self._x, self._rng, self._space.is_ordered
        is_joining = rng.random((MOVES, 1)) < _JOINING_SHARE
        steps = np.where(is_joining, self._leading - x, steps)
        moves = self._particles.moved(x, steps + self._jitter(_JITTERED_AXES), rng)
        if not is_ordered.all():
            # Nothing lies between two categories, so they are inherited.
            draw = rng.random(x.shape)
            cases = [draw < _DRAWN_BELOW, is_joining | (draw < _LEADERS_BELOW), draw < _OWN_BELOW]
            categories = np.select(cases, [rng.random(x.shape), self._leading, self._own], x)
            moves = confine(np.where(is_ordered, moves, categories))
        ratings = self._rate(moves)
        for _ in range(_REFINEMENTS):
            promising = _best_first(moves, ratings)[:_REFINED_MOVES]
            bases = promising.repeat(MOVES // _REFINED_MOVES, axis=0)
            varied = confine(self._varied(bases, self._jitter(_REFINED_AXES), _REFINED_CATEGORIES))
            moves = np.concatenate([moves, varied])
            ratings = np.concatenate([ratings, self._rate(varied)])
        return moves, ratings

    def _is_active(self) -> Mask:
        """Each free axis, at the leader."""
        is_active = self._space.point(self._leading[0]) != INACTIVE
        return np.asarray(is_active & self._pull.is_free)

    def _choices(self) -> list[int]:
        """The leader's active axes that have other categories than its own."""
        axes = np.flatnonzero(~self._space.is_ordered & self._is_active()).tolist()
        return [axis for axis in axes if len(list(self._space.axes[axis].dimension.grid())) > 1]

    def _defecting(self, steps: Array, axis: int) -> Array:
        """Moves that leave the leader's category on this axis.

        A category whose first trials were badly set would else never get the tuning that the
        leader's has had.
        """
        dimension = self._space.axes[axis].dimension
        [taken] = dimension.snap(self._leading[0, [axis]])
        others = [unit for unit in dimension.grid() if unit != taken]

        def confine(moves: Array) -> Array:
            is_loyal = dimension.snap(moves[:, axis]) == taken
            moves[is_loyal, axis] = self._rng.choice(others, is_loyal.sum())
            return moves

        moves, ratings = self._searched(steps, confine)
        return _best_first(moves[ratings >= 0], ratings[ratings >= 0])

    def _scouting(self) -> Array:
        """A few leaps to the surroundings of a best.

        On a rough surface the best is partly luck, and the guide then rates highest its near copies
        and the far corners. Luckier settings lie in between, so here the guide gets little choice.
        """
        rng, shape = self._rng, self._x.shape
        bases = np.where(rng.random((MOVES, 1)) < _SCOUTS_FROM_OWN_BEST, self._own, self._leading)
        share = _SCOUT_AXES / max(1, np.sum(self._space.is_ordered & self._is_active()))
        leaps = _SCOUT_REACH * rng.standard_normal(shape) * (rng.random(shape) < share)
        moves = self._varied(bases, leaps, _SCOUTED_CATEGORIES)
        ratings = self._rate(moves)
        few = np.flatnonzero(ratings >= 0)[:_SCOUT_MOVES]
        return _best_first(moves[few], ratings[few])

    def _varied(self, bases: Array, nudges: Array, redrawn_share: float) -> Array:
        """Moves to `bases`, with numbers nudged and a share of the categories drawn afresh."""
        x, rng, is_ordered = self._x, self._rng, self._space.is_ordered
        moves = self._particles.moved(x, bases - x + nudges, rng)
        if is_ordered.all():
            return moves
        categories = np.where(rng.random(x.shape) < redrawn_share, rng.random(x.shape), bases)
        return np.where(is_ordered, moves, categories)

    def _jitter(self, share: float) -> Array:
        """Gaussian nudges of every size from fine to coarse, on about this share of the axes."""
        rng, shape = self._rng, self._x.shape
        finest, coarsest = map(math.log, _JITTER_SIZES)
        scale = np.exp(rng.uniform(finest, coarsest, (MOVES, 1)))
        return scale * rng.standard_normal(shape) * (rng.random(shape) < share)


def _best_first(moves: Array, ratings: Array) -> Array:
    return moves[np.argsort(-ratings, kind="stable")]
