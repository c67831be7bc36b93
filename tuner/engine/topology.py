"""Who listens to whom. Each rule gives, for every particle, a row of the particles it hears."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from tuner.engine.dimensions import Array

Links = NDArray[np.intp]


def _ring(positions: Array, count: int, rng: np.random.Generator) -> Links:
    return np.asarray((np.arange(len(positions))[:, None] + [-1, 0, 1]) % len(positions), np.intp)


def _nearest(positions: Array, count: int, rng: np.random.Generator) -> Links:
    ranks = np.arange(min(count + 1, len(positions))) + 1  # the first is the particle itself
    return np.asarray(KDTree(positions).query(positions, ranks)[1])


def _random(positions: Array, count: int, rng: np.random.Generator) -> Links:
    size = len(positions)
    return np.column_stack([np.arange(size), rng.integers(size, size=(size, count))])


TOPOLOGIES: dict[str, Callable[[Array, int, np.random.Generator], Links] | None] = {
    "global": None,  # everyone hears the leader, which needs no links
    "ring": _ring,
    "nearest": _nearest,
    "random": _random,
}
