"""A model of how long a trial takes, so that moves can be rated by improvement per second."""

import math

import numpy as np

from tuner.engine.arrays import Array

_RIDGE = 0.1


class CostModel:
    """A ridge regression of log seconds on the point, since most settings multiply the time."""

    def __init__(self, axes: int) -> None:
        self._gram = np.diag(np.r_[1e-9, np.full(axes, _RIDGE)])
        self._moments = np.zeros(axes + 1)

    def learn(self, point: Array, seconds: float) -> None:
        terms = np.r_[1, point - 0.5]
        self._gram += np.outer(terms, terms)
        self._moments += terms * math.log(seconds)

    def relative(self, points: Array) -> Array:
        """Return the expected time at each point, relative to that at the middle of the space."""
        return np.asarray(np.exp((points - 0.5) @ np.linalg.solve(self._gram, self._moments)[1:]))
