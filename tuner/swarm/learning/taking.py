"""Choosing the trials that a study keeps of earlier ones, and placing them in its own space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.checks import is_number
from tuner.engine.dimensions import Categorical, Dimension, Float, Int, Quantiles
from tuner.engine.earlier import EarlierStudy
from tuner.engine.objectives import Objectives
from tuner.engine.plan import Plan
from tuner.engine.space import INACTIVE, Space
from tuner.engine.trial import Trial
from tuner.engine.values import Params, identity, plain
from tuner.errors import InputError
from tuner.pruning import estimated
from tuner.swarm.guide.acquisition import warp

MOST_KEPT_OF_ONE, MOST_KEPT_IN_ALL = 100, 600
"""How many trials are kept of one earlier study, and of all together. A step's cost follows the
second."""
GONE = 2.0
"""The coordinate of a choice that the space no longer has."""

_MOST_PLACED = 300
"""Of a longer study, this many trials are placed in the space, and the kept ones are among them."""
_OUTSIDE_UNCERTAINTY = 20.0
"""The uncertainty of a trial for each whole range by which it lies outside the space."""
_POOR_TRIALS_WEIGHT = 0.25
"""How much the worst trial is worth keeping, where the best is worth 1 more."""


@dataclass(frozen=True)
class EarlierRun:
    """An earlier study as it was found. The first four fields are those of `EarlierStudy`."""

    name: str
    id: int | None
    trials_done: int
    key: str
    plan: Plan
    trials: Sequence[Trial]


def take_from(runs: Sequence[EarlierRun], plan: Plan) -> list[EarlierStudy]:
    """Return what a study with this plan keeps of each run, or raise an `InputError`."""
    if runs and len(plan.objectives) > 1:
        raise InputError("learn_from is for a study with one objective.")
    return [_take(run, plan, min(MOST_KEPT_OF_ONE, MOST_KEPT_IN_ALL // len(runs))) for run in runs]


def no_result(name: str) -> InputError:
    return InputError(f"The earlier study {name!r} has no finished trial with a score.")


def distances(points: Array, point: Array, is_ordered: Mask) -> Array:
    """Return how far each of the points is from one. Another category counts as a whole range."""
    is_comparable = is_ordered & (point != INACTIVE) & (points != INACTIVE)
    gaps = np.where(is_comparable, points - point, ~is_ordered & (points != point))
    return np.asarray(np.linalg.norm(gaps, axis=1))


def _take(run: EarlierRun, plan: Plan, most: int) -> EarlierStudy:
    space, (trials, merits, uncertainty) = plan.space, _best_first(run, plan.objectives)
    if not any(name in trial.params for trial in trials for name in space.names):
        theirs = ", ".join(dict.fromkeys(name for trial in trials for name in trial.params))
        raise InputError(
            f"The earlier study {run.name!r} has no parameter in common with this one. "
            f"Its parameters are: {theirs}."
        )
    # Squaring takes all of the best trials, and ever fewer of the worse.
    ranks = np.linspace(0, 1, _MOST_PLACED) ** 2 * (len(trials) - 1)
    rows = np.unique(ranks.round().astype(int)) if len(trials) > _MOST_PLACED else slice(None)
    placer = _Placer(space)
    placed = [placer.place(trials[row].params) for row in np.arange(len(trials))[rows]]
    points = np.array([point for point, _ in placed])
    uncertainty = uncertainty[rows] + _OUTSIDE_UNCERTAINTY * np.array([far for _, far in placed])
    kept = _spread_out(points, uncertainty, space.is_ordered, most)
    return EarlierStudy(
        run.name,
        run.id,
        run.trials_done,
        run.key,
        points[kept].tolist(),
        warp(merits[rows][kept]).tolist(),
        uncertainty[kept].tolist(),
    )


def _best_first(run: EarlierRun, wanted: Objectives) -> tuple[list[Trial], Array, Array]:
    """Return a run's finished trials with the best first, their merits and their uncertainty."""
    objectives = run.plan.objectives
    trials = [trial.smoothed() for trial in run.trials if not trial.is_open]
    if len(objectives) > 1:
        if not (wanted.names and wanted.names[0] in objectives.names):
            raise InputError(
                f"The earlier study {run.name!r} has several objectives: "
                f"{', '.join(objectives.names)}. To learn from one, give this study's objective "
                "the same name."
            )
        name = wanted.names[0]
        objectives, trials = objectives.only(name), [trial.only(name) for trial in trials]
    best = objectives.best(trials)
    merits, uncertainty = np.full(len(trials), -math.inf), np.zeros(len(trials))
    for row, trial in enumerate(trials):
        if trial.score is not None:
            merits[row] = objectives.merit(trial.score)
        elif estimate := estimated(trial, best, objectives, run.plan):
            merits[row], uncertainty[row] = objectives.merit(estimate.score), estimate.uncertainty
    if not np.isfinite(merits).any():
        raise no_result(run.name)
    order = np.lexsort([np.array([trial.number for trial in trials]), uncertainty, -merits])
    return [trials[row] for row in order], merits[order], uncertainty[order]


def _spread_out(points: Array, uncertainty: Array, is_ordered: Mask, most: int) -> list[int]:
    """Choose rows that are far from each other, and rather early ones, which are the better.

    The best trials of a long study are near copies, which would say nothing of the rest.
    """
    if len(points) <= most:
        return list(range(len(points)))
    worth = (_POOR_TRIALS_WEIGHT + np.linspace(1, 0, len(points)) ** 2) / (1 + uncertainty)
    chosen, room = [0], np.full(len(points), math.inf)
    while len(chosen) < most:
        room = np.minimum(room, distances(points, points[chosen[-1]], is_ordered))
        room[chosen[-1]] = -1
        chosen.append(int((room * worth).argmax()))
    return sorted(chosen)


class _Placer:
    """Finds the point of a space that is nearest to parameters from another space."""

    def __init__(self, space: Space) -> None:
        self._space, self._alternatives = space, space.axes_by_alternative
        # A stored study has only the names of choices that are Python objects.
        self._units_by_name = {
            index: dict(
                zip(map(identity, dimension.to_json()["choices"]), dimension.grid(), strict=True)
            )
            for index, axis in enumerate(space.axes)
            if isinstance(dimension := axis.dimension, Categorical)
        }

    def place(self, params: Params) -> tuple[Array, float]:
        """Return the point, and by how many ranges the parameters lie outside the space.

        An axis on which they have no value is inactive. Of a list of spaces, the smallest
        that holds most of them is taken.
        """
        space = self._space
        units = np.array([self._unit(index, params) for index in range(len(space))])
        is_held = (units >= 0) & (units <= 1)
        fits = [(is_held[axes].sum(), -axes.sum()) for axes in self._alternatives]
        alternative = fits.index(max(fits))
        is_known = ~np.isnan(units) & self._alternatives[alternative]
        inside = np.where(space.is_ordered, units.clip(0, 1), units)
        point = np.where(is_known, inside, INACTIVE)
        if space.axes[0].name is None:
            point[0] = list(space.axes[0].dimension.grid())[alternative]
        return point, float(np.minimum(np.abs(units - inside), 1).sum(where=is_known))

    def _unit(self, index: int, params: Params) -> float:
        """Return a coordinate, which is NaN if unknown, and may lie outside of 0 to 1."""
        name, dimension = self._space.axes[index].name, self._space.axes[index].dimension
        if name is None or name not in params:
            return math.nan
        value = params[name]
        unit = dimension.unit(value)
        if unit is None and index in self._units_by_name:
            unit = self._units_by_name[index].get(identity(plain(value)))
        if unit is not None:
            return unit
        if not dimension.is_ordered:
            return GONE
        return _extended_unit(dimension, value) if is_number(value) else math.nan


def _extended_unit(dimension: Dimension, value: float) -> float:
    """Return the coordinate of a number that lies between or beyond a dimension's values."""
    if isinstance(dimension, Quantiles):
        return float(dimension.distribution.cdf(value))
    if isinstance(dimension, Categorical):
        pairs = zip(dimension.choices, dimension.grid(), strict=True)
        gaps = [(abs(choice - value), unit) for choice, unit in pairs if is_number(choice)]
        return min(gaps)[1] if gaps else math.nan
    assert isinstance(dimension, Float | Int)
    if dimension.low == dimension.high:
        return 0.5
    if dimension.log and value <= 0:
        return 0.0  # zero, as for no penalty at all, is what a log range's low end stands for
    scale = math.log if dimension.log else float
    low, high = scale(dimension.low), scale(dimension.high)
    return (scale(value) - low) / (high - low)
