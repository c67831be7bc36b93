"""How widely the particles are scattered."""

import math

import numpy as np

from tuner.engine.arrays import Array


def spread(positions: Array) -> float:
    """Return the root mean square distance of the particles from the swarm's centre."""
    return float(np.sqrt(positions.var(axis=0).sum()))


def uniform_spread(dimensions: int) -> float:
    """Return the spread of particles that are scattered evenly over the unit cube."""
    return math.sqrt(dimensions / 12)
