"""Positions that did well in the earlier studies, and the few from which the particles start."""

import math

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.plan import Plan
from tuner.engine.space import INACTIVE
from tuner.swarm.learning.taking import GONE, distances
from tuner.swarm.penalty import violation_of

_BEST_OF_EACH = 15
_CROSSES = 400
"""This many positions are made from two good ones. One may suit more studies than either did."""
_LEAST_GAP = 0.1
"""Two starts differ by at least this share of a range on a typical axis."""
_TIE_BREAK = 0.01


def promising_positions(plan: Plan) -> Array:
    """Return the earlier studies' best trials and crosses of them, as far as they are feasible."""
    rng, space = np.random.default_rng([plan.seed, 0, 2]), plan.space
    points = np.concatenate(
        [each.points[: min(_BEST_OF_EACH, 1 + len(each.points) // 3)] for each in plan.earlier]
    )
    # Where a trial has no value, the middle is the best guess, or else any category.
    guesses = np.where(space.is_ordered, 0.5, rng.random(points.shape))
    best = np.where((points == INACTIVE) | (points == GONE), guesses, points)
    first, second = best[rng.integers(len(best), size=(2, _CROSSES))]
    is_between = rng.random((_CROSSES, 1)) < 0.5
    shares = np.where(is_between, rng.random((_CROSSES, 1)), rng.random(first.shape) < 0.5)
    crosses = np.where(space.is_ordered, (first + shares * (second - first)).clip(0, 1), first)
    positions = np.concatenate([best, crosses])
    if plan.penalty is None:
        return positions
    return positions[[not violation_of(plan, space.params(each)) for each in positions]]


def complementary_rows(points: Array, predictions: Array, is_ordered: Mask, most: int) -> list[int]:
    """Choose points, each of which does best in the studies that those before it served least.

    `predictions` has a row for each point and a column for each study.
    """
    chosen: list[int] = []
    reached, is_distinct = predictions.min(initial=0), np.ones(len(points), dtype=bool)
    while is_distinct.any() and len(chosen) < most:
        worth = (np.maximum(predictions, reached) + _TIE_BREAK * predictions).mean(axis=1)
        row = int(np.where(is_distinct, worth, -math.inf).argmax())
        chosen.append(row)
        reached = np.maximum(reached, predictions[row])
        gaps = distances(points, points[row], is_ordered)
        is_distinct &= gaps >= _LEAST_GAP * math.sqrt(len(is_ordered))
    return chosen
