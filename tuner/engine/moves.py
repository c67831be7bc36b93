"""The moves that a guided particle weighs before it takes one."""

import math
from collections.abc import Callable

import numpy as np

from tuner.engine.dimensions import Array
from tuner.engine.flock import Flock
from tuner.engine.kernel import Mask

Rate = Callable[[Array], Array]

MOVES = 64
"""How many are drawn at first, and again in each refinement."""
_REFINEMENTS = 3
_REFINED_MOVES = 4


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
            categories = np.where(rng.random(x.shape) < 0.1, rng.random(x.shape), bases)
            varied = np.where(is_ordered, varied, categories)
        moves = np.concatenate([moves, varied])
        ratings = np.concatenate([ratings, rate(varied)])
    return moves[np.argsort(-ratings, kind="stable")]


def _jitter(shape: tuple[int, ...], share: float, rng: np.random.Generator) -> Array:
    """Gaussian nudges of every size from fine to coarse, on about this share of the axes."""
    scale = np.exp(rng.uniform(math.log(0.03), math.log(0.4), (shape[0], 1)))
    return scale * rng.standard_normal(shape) * (rng.random(shape) < share)
