"""How a particle moves: the velocity rule, the speed limit and the boundary rules."""

from collections.abc import Callable

import numpy as np

from tuner.engine.dimensions import Array

_DEVIATIONS = 2.5
_MARGIN = 0.02
"""A particle that overshoots by less stops on the bound, so an optimum there can be reached."""


def velocity(
    x: Array,
    v: Array,
    own_best: Array,
    neighbours_best: Array,
    inertia: float | Array,
    cognitive: float,
    social: float,
    r1: Array,
    r2: Array,
) -> Array:
    return inertia * v + cognitive * r1 * (own_best - x) + social * r2 * (neighbours_best - x)


def adaptive_limit(limit: float, velocities: Array) -> Array:
    """For each axis, the lesser of the fixed limit and a few deviations of the velocities."""
    deviation = velocities.std(axis=0)
    # A swarm at rest must be able to start.
    return np.where(deviation > 0, np.minimum(limit, _DEVIATIONS * deviation), limit)


def spread(positions: Array) -> float:
    """The root mean square distance from the swarm's centre."""
    return float(np.sqrt(positions.var(axis=0).sum()))


def _clip(x: Array, rng: np.random.Generator) -> Array:
    return np.minimum(np.maximum(x, 0), 1)


def _reflect(x: Array, rng: np.random.Generator) -> Array:
    return np.where(_is_far_out(x), np.abs((x + 1) % 2 - 1), _clip(x, rng))


def _reenter(x: Array, rng: np.random.Generator) -> Array:
    return np.where(_is_far_out(x), rng.random(x.shape), _clip(x, rng))


def _is_far_out(x: Array) -> Array:
    return np.asarray(np.abs(x - 0.5) > 0.5 + _MARGIN)


BOUNDARIES: dict[str, Callable[[Array, np.random.Generator], Array]] = {
    "clip": _clip,
    "reflect": _reflect,
    "random": _reenter,
}
