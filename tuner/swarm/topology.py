"""Neighbourhood topologies. Each returns, for every particle, a row of the particles it hears."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from tuner.engine.arrays import Array, Indices
from tuner.engine.settings import Topology


def ring(positions: Array, count: int, rng: np.random.Generator) -> Indices:
    """Link each particle to the one before it and the one after it, as in lbest PSO."""
    return np.asarray((np.arange(len(positions))[:, None] + [-1, 0, 1]) % len(positions), np.intp)


def nearest(positions: Array, count: int, rng: np.random.Generator) -> Indices:
    """Link each particle to the `count` particles that are nearest to it in space."""
    ranks = np.arange(min(count + 1, len(positions))) + 1  # the first is the particle itself
    return np.asarray(KDTree(positions).query(positions, ranks)[1])


def random(positions: Array, count: int, rng: np.random.Generator) -> Indices:
    """Link each particle to `count` random informants, which are redrawn when the best stalls."""
    size = len(positions)
    return np.column_stack([np.arange(size), rng.integers(size, size=(size, count))])


TOPOLOGIES: dict[Topology, Callable[[Array, int, np.random.Generator], Indices] | None] = {
    "global": None,  # gbest: everyone hears the leader, which needs no links
    "ring": ring,
    "nearest": nearest,
    "random": random,
}
