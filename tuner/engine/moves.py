"""The moves that a guided particle weighs before it takes one."""

import math
from collections.abc import Callable

import numpy as np

from tuner.engine.dimensions import Array
from tuner.engine.flock import Flock
from tuner.engine.kernel import Mask

Rate = Callable[[Array], Array]
"""Higher is better. Below zero, a move breaks a constraint or is likely to fail."""

MOVES = 64
"""How many are drawn at first, and again in each refinement."""
_REFINEMENTS = 3
_REFINED_MOVES = 4
_SCOUT_AFTER = 8  # results without a gain
_SCOUT_SHARE = 0.6
_SCOUT_REACH = 0.12
_SCOUT_MOVES = 6


def guided_moves(
    flock: Flock,
    particle: slice,
    x: Array,
    steps: Array,
    is_ordered: Mask,
    rate: Rate,
    rng: np.random.Generator,
) -> Array:
    """Where the particle at `x` could go, best first. `steps` are draws of the velocity rule."""
    own, leading = flock.attractors(particle)
    # The rule changes every axis at once. From the leader, a move can change just one or two.
    is_joining = rng.random((MOVES, 1)) < 0.5
    steps = np.where(is_joining, leading - x, steps)
    moves = flock.land(x, steps + _jitter(x.shape, 0.2, rng), rng)
    if not is_ordered.all():
        # Nothing lies between two categories, so they are inherited.
        draw = rng.random(x.shape)
        cases = [draw < 0.3, is_joining | (draw < 0.75), draw < 0.92]
        categories = np.select(cases, [rng.random(x.shape), leading, own], x)
        moves = np.where(is_ordered, moves, categories)
    ratings = rate(moves)
    for _ in range(_REFINEMENTS):
        promising = np.argsort(-ratings, kind="stable")[:_REFINED_MOVES]
        bases = moves[promising].repeat(MOVES // _REFINED_MOVES, axis=0)
        varied = flock.land(x, bases - x + _jitter(x.shape, 0.4, rng), rng)
        if not is_ordered.all():
            varied = np.where(is_ordered, varied, _redrawn(bases, 0.1, rng))
        moves = np.concatenate([moves, varied])
        ratings = np.concatenate([ratings, rate(varied)])
    return moves[np.argsort(-ratings, kind="stable")]


def is_scouting(flock: Flock, rng: np.random.Generator) -> bool:
    return flock.stall >= _SCOUT_AFTER and rng.random() < _SCOUT_SHARE


def scouting_moves(
    flock: Flock, particle: slice, x: Array, is_ordered: Mask, rate: Rate, rng: np.random.Generator
) -> Array:
    """A few leaps to the surroundings of a best, best first.

    On a rough surface the best is partly luck, and the guide then rates highest its near copies
    and the far corners. Luckier settings lie in between, so here the guide gets little choice.
    """
    own, leading = flock.attractors(particle)
    bases = np.where(rng.random((MOVES, 1)) < 0.3, own, leading)
    moves = flock.land(x, bases - x + _SCOUT_REACH * rng.standard_normal(x.shape), rng)
    moves = np.where(is_ordered, moves, _redrawn(bases, 0.15, rng))
    ratings = rate(moves)
    few = np.flatnonzero(ratings >= 0)[:_SCOUT_MOVES]
    return moves[few[np.argsort(-ratings[few], kind="stable")]]


def _redrawn(positions: Array, share: float, rng: np.random.Generator) -> Array:
    return np.where(rng.random(positions.shape) < share, rng.random(positions.shape), positions)


def _jitter(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> Array:
    """Gaussian nudges of every size from fine to coarse, on about this share of the axes."""
    scale = np.exp(rng.uniform(math.log(0.03), math.log(0.4), (shape[0], 1)))
    return scale * rng.standard_normal(shape) * (rng.random(shape) < share)
