"""Boundary handling: where a particle lands whose step leaves the unit cube."""

from collections.abc import Callable

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.settings import Boundary

_MARGIN = 0.02
"""A particle that overshoots by less stops on the bound, so an optimum there can be reached."""


def clip(x: Array, rng: np.random.Generator) -> Array:
    """Stop a particle at the wall."""
    return np.minimum(np.maximum(x, 0), 1)


def reflect(x: Array, rng: np.random.Generator) -> Array:
    """Bounce a particle off the wall."""
    return np.where(_is_far_out(x), np.abs((x + 1) % 2 - 1), clip(x, rng))


def reenter(x: Array, rng: np.random.Generator) -> Array:
    """Put a particle at a random coordinate on the axis that it left."""
    return np.where(_is_far_out(x), rng.random(x.shape), clip(x, rng))


def _is_far_out(x: Array) -> Mask:
    return np.asarray(np.abs(x - 0.5) > 0.5 + _MARGIN)


BOUNDARIES: dict[Boundary, Callable[[Array, np.random.Generator], Array]] = {
    "clip": clip,
    "reflect": reflect,
    "random": reenter,
}
