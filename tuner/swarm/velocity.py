"""The velocity rule of Kennedy and Eberhart, with Shi and Eberhart's inertia weight."""

import numpy as np

from tuner.engine.arrays import Array

_DEVIATIONS = 2.5
"""An adaptive limit cuts about one step in eighty, if velocities are normal."""


def velocity(
    x: Array,
    v: Array,
    personal_best: Array,
    neighbourhood_best: Array,
    inertia: float | Array,
    cognitive: float,
    social: float,
    r1: Array,
    r2: Array,
) -> Array:
    """v ← w·v + c1·r1·(p - x) + c2·r2·(g - x), with r1 and r2 uniform on each axis."""
    return (
        inertia * v + cognitive * r1 * (personal_best - x) + social * r2 * (neighbourhood_best - x)
    )


def clamp(v: Array, limit: float | Array) -> Array:
    """Clamp the velocities, so that no step is longer than `limit` on any axis."""
    return np.minimum(np.maximum(v, -limit), limit)


def adaptive_limit(limit: float, velocities: Array) -> Array:
    """Return, for each axis, the lesser of `limit` and a few deviations of the velocities."""
    deviation = velocities.std(axis=0)
    # A swarm at rest must be able to start.
    return np.where(deviation > 0, np.minimum(limit, _DEVIATIONS * deviation), limit)
