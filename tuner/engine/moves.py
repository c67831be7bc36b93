"""The moves that a guided particle weighs before it takes one."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from tuner.engine.dimensions import Array
from tuner.engine.flock import Flock
from tuner.engine.kernel import Mask
from tuner.engine.space import INACTIVE, Space

Rate = Callable[[Array], Array]
"""Higher is better. Below zero, a move breaks a constraint or is likely to fail."""

MOVES = 64
"""How many are drawn at first, and again in each refinement."""
_REFINEMENTS = 3
_REFINED_MOVES = 4
# After so many results without a gain, and for this share of the trials.
_DEFECT_AFTER, _DEFECT_SHARE = 4, 0.35
_SCOUT_AFTER, _SCOUT_SHARE = 8, 0.6
_SCOUT_REACH = 0.12
_SCOUT_AXES = 4  # a leap on many more would land far from anything good
_SCOUT_MOVES = 6


class Moves:
    """Those of one particle. `x` is its position, once for each move."""

    def __init__(
        self,
        space: Space,
        flock: Flock,
        particle: slice,
        x: Array,
        rate: Rate,
        rng: np.random.Generator,
    ) -> None:
        self._space, self._flock, self._x, self._rate, self._rng = space, flock, x, rate, rng
        self._own, self._leading = flock.attractors(particle)

    def groups(self, steps: Array) -> Iterator[Array]:
        """Groups of positions, best first. `steps` are draws of the velocity rule."""
        stall, rng = self._flock.stall, self._rng
        if stall >= _DEFECT_AFTER and rng.random() < _DEFECT_SHARE and (axes := self._choices()):
            yield self._defecting(steps, rng.choice(axes))
        elif stall >= _SCOUT_AFTER and rng.random() < _SCOUT_SHARE:
            yield self._scouting()
        yield _best_first(*self._searched(steps))

    def _searched(
        self, steps: Array, confine: Callable[[Array], Array] = lambda moves: moves
    ) -> tuple[Array, Array]:
        """Moves and variations of the best of them, with their ratings."""
        x, rng, is_ordered = self._x, self._rng, self._space.is_ordered
        # The rule changes every axis at once. From the leader, a move can change just one or two.
        is_joining = rng.random((MOVES, 1)) < 0.5
        steps = np.where(is_joining, self._leading - x, steps)
        moves = self._flock.land(x, steps + self._jitter(0.2), rng)
        if not is_ordered.all():
            # Nothing lies between two categories, so they are inherited.
            draw = rng.random(x.shape)
            cases = [draw < 0.3, is_joining | (draw < 0.75), draw < 0.92]
            categories = np.select(cases, [rng.random(x.shape), self._leading, self._own], x)
            moves = confine(np.where(is_ordered, moves, categories))
        ratings = self._rate(moves)
        for _ in range(_REFINEMENTS):
            promising = _best_first(moves, ratings)[:_REFINED_MOVES]
            bases = promising.repeat(MOVES // _REFINED_MOVES, axis=0)
            varied = confine(self._varied(bases, self._jitter(0.4), 0.1))
            moves = np.concatenate([moves, varied])
            ratings = np.concatenate([ratings, self._rate(varied)])
        return moves, ratings

    def _is_active(self) -> Mask:
        """Each axis, at the leader."""
        return np.asarray(self._space.point(self._leading.ravel()) != INACTIVE)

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
        [taken] = dimension.snap(self._leading.ravel()[[axis]])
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
        bases = np.where(rng.random((MOVES, 1)) < 0.3, self._own, self._leading)
        share = _SCOUT_AXES / max(1, np.sum(self._space.is_ordered & self._is_active()))
        leaps = _SCOUT_REACH * rng.standard_normal(shape) * (rng.random(shape) < share)
        moves = self._varied(bases, leaps, 0.15)
        ratings = self._rate(moves)
        few = np.flatnonzero(ratings >= 0)[:_SCOUT_MOVES]
        return _best_first(moves[few], ratings[few])

    def _varied(self, bases: Array, nudges: Array, redrawn_share: float) -> Array:
        """Moves to `bases`, with numbers nudged and a share of the categories drawn afresh."""
        x, rng, is_ordered = self._x, self._rng, self._space.is_ordered
        moves = self._flock.land(x, bases - x + nudges, rng)
        if is_ordered.all():
            return moves
        categories = np.where(rng.random(x.shape) < redrawn_share, rng.random(x.shape), bases)
        return np.where(is_ordered, moves, categories)

    def _jitter(self, share: float) -> Array:
        """Gaussian nudges of every size from fine to coarse, on about this share of the axes."""
        rng, shape = self._rng, self._x.shape
        scale = np.exp(rng.uniform(math.log(0.03), math.log(0.4), (MOVES, 1)))
        return scale * rng.standard_normal(shape) * (rng.random(shape) < share)


def _best_first(moves: Array, ratings: Array) -> Array:
    return moves[np.argsort(-ratings, kind="stable")]
