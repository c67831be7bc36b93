"""A search along one variable at a time, over its whole range.

Where variables act apart, this passes local minima that would hold a swarm. Elsewhere it finds
nothing, and gives up after a few variables.
"""

import itertools
import math

import numpy as np

from tuner.engine.arrays import Array
from tuner.optimize.objective import Problem

_REACHES = (1.0, 0.1)
"""Sweeps take turns: over the whole range, and near the best, to see narrower dips."""
_GRID = 40
_DIPS = (8, 5, 3, 2)
"""How many of a line's dips each refinement follows."""
_FIRST_CREDIT, _CREDIT = 4, 3
"""How many lines may fail at first, and how many more for each that leads to another dip."""
_LEAP = 1e-3
"""A shorter move stays in its dip, where a descent does better."""


def search_axes(problem: Problem, budget: float, noise: float, rng: np.random.Generator) -> None:
    """From the best point so far."""
    end, axes = problem.left - budget, rng.permutation(len(problem.best.position))
    credit = min(_FIRST_CREDIT, len(_REACHES) * len(axes))
    for reach, axis in itertools.cycle(itertools.product(_REACHES, axes)):
        if credit == 0 or problem.left - _GRID - sum(_DIPS) < end:
            return
        start = problem.best
        _search_line(problem, axis, reach, rng)
        distance = abs(problem.best.position[axis] - start.position[axis])
        has_leapt = distance > _LEAP and problem.best.beats(start, noise)
        credit = min(credit + _CREDIT, _CREDIT * len(axes)) if has_leapt else credit - 1


def _search_line(problem: Problem, axis: int, reach: float, rng: np.random.Generator) -> None:
    """An even grid, and then successive parabolic interpolation in its deepest dips at once."""
    start = problem.best
    here = start.position[axis]
    low, high = max(0, here - reach), min(1, here + reach)
    t, f = np.array([here]), np.array([math.inf if start.violation else start.value])
    new = low + (high - low) * (np.arange(_GRID) + rng.random()) / _GRID
    for count in (*_DIPS, 0):
        positions = np.tile(start.position, (len(new), 1))
        positions[:, axis] = new.clip(0, 1)
        batch = problem.evaluate(positions)
        t, firsts = np.unique(np.concatenate([t, new]), return_index=True)
        f = np.concatenate([f, np.where(batch.violations > 0, math.inf, batch.values)])[firsts]
        if not len(new := _vertices(t, f)[:count]):
            return


def _vertices(t: Array, f: Array) -> Array:
    """The vertex of the parabola through each dip and its two neighbours, the lowest first."""
    dips = np.flatnonzero((f[1:-1] < f[:-2]) & (f[1:-1] <= f[2:])) + 1
    left, right = t[dips] - t[dips - 1], t[dips + 1] - t[dips]
    with np.errstate(all="ignore"):  # beside a failure there is no parabola
        fall, rise = (f[dips] - f[dips - 1]) / left, (f[dips + 1] - f[dips]) / right
        # f(t + s) = f(t) + b·s + a·s² is lowest at s = -b / 2a
        a = (rise - fall) / (left + right)
        b = fall + a * left
        s = -b / (2 * a)
        vertices = (t[dips] + s)[np.argsort(f[dips] + b * s / 2)]
    return np.asarray(vertices[np.isfinite(vertices)])
