"""Coordinate search: a global line search along one variable at a time.

On a separable function, it passes local minima in which an evolution strategy would stay. On other
functions it finds nothing, and gives up after a few variables.
"""

import itertools
import math

import numpy as np

from tuner.engine.arrays import Array
from tuner.optimize.function import BudgetedFunction

_RADII = (1.0, 0.1)
"""Sweeps alternate between the whole range and the best point's surroundings, where the finer grid
finds narrower minima."""
_GRID_POINTS = 40
_MINIMA_REFINED = (8, 5, 3, 2)
"""How many of a line's local minima each round of interpolation refines."""
_FIRST_CREDIT, _CREDIT = 4, 3
"""How many line searches may fail at first, and how many more after each that finds a new basin."""
_MIN_JUMP = 1e-3
"""A shorter move stays in the same basin, where the local search does better."""


def coordinate_search(
    function: BudgetedFunction, budget: float, noise: float, rng: np.random.Generator
) -> None:
    """Improve the best solution with at most `budget` evaluations. A gain must exceed `noise`."""
    end, axes = function.evals_left - budget, rng.permutation(len(function.best.position))
    credit = min(_FIRST_CREDIT, len(_RADII) * len(axes))
    for radius, axis in itertools.cycle(itertools.product(_RADII, axes)):
        if credit == 0 or function.evals_left - _GRID_POINTS - sum(_MINIMA_REFINED) < end:
            return
        start = function.best
        _line_search(function, axis, radius, rng)
        distance = abs(function.best.position[axis] - start.position[axis])
        has_jumped = distance > _MIN_JUMP and function.best.beats(start, noise)
        credit = min(credit + _CREDIT, _CREDIT * len(axes)) if has_jumped else credit - 1


def _line_search(
    function: BudgetedFunction, axis: int, radius: float, rng: np.random.Generator
) -> None:
    """Evaluate an even grid on one axis, and refine its minima by parabolic interpolation."""
    start = function.best
    here = start.position[axis]
    low, high = max(0, here - radius), min(1, here + radius)
    t, f = np.array([here]), np.array([math.inf if start.violation else start.value])
    new = low + (high - low) * (np.arange(_GRID_POINTS) + rng.random()) / _GRID_POINTS
    for count in (*_MINIMA_REFINED, 0):
        positions = np.tile(start.position, (len(new), 1))
        positions[:, axis] = new.clip(0, 1)
        batch = function.evaluate(positions)
        t, firsts = np.unique(np.concatenate([t, new]), return_index=True)
        f = np.concatenate([f, np.where(batch.violations > 0, math.inf, batch.values)])[firsts]
        if not len(new := parabola_vertices(t, f)[:count]):
            return


def parabola_vertices(t: Array, f: Array) -> Array:
    """Fit a parabola through each local minimum of `f(t)` and its two neighbours.

    Return where these parabolas have their vertices, with the lowest vertex first.
    """
    minima = np.flatnonzero((f[1:-1] < f[:-2]) & (f[1:-1] <= f[2:])) + 1
    left, right = t[minima] - t[minima - 1], t[minima + 1] - t[minima]
    with np.errstate(all="ignore"):  # beside a failure there is no parabola
        fall, rise = (f[minima] - f[minima - 1]) / left, (f[minima + 1] - f[minima]) / right
        # f(t + s) = f(t) + b·s + a·s² is lowest at s = -b / 2a
        a = (rise - fall) / (left + right)
        b = fall + a * left
        s = -b / (2 * a)
        vertices = (t[minima] + s)[np.argsort(f[minima] + b * s / 2)]
    return np.asarray(vertices[np.isfinite(vertices)])
