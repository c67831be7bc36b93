"""The axes of scores, whose ranges are chosen so that the good trials can be told apart."""

import math
from collections.abc import Sequence

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.plots.plotted_run import Run
from tuner.plots.style import escaped, titled

_MARGIN = 1 / 15
"""The share of an axis that is left free beyond the best score."""
_MOST_PAST_A_BOUND = 0.03
_RATIO_FOR_LOGARITHMS = 100


def within_bounds(scores: Array, shown: Sequence[float] = ()) -> Json:
    """Keep an axis from running far past 1 if no score does, since r² and most others end there.

    Plotly's margin is a share of the range, or a whole 1 if all the scores are equal. `shown` is
    the range at first, if that is not Plotly's own.
    """
    low, high = float(np.nanmin(scores)), float(np.nanmax(scores))
    if high > 1:
        return {"range": list(shown)} if shown else {}
    top = 1 + min(_MOST_PAST_A_BOUND, _MARGIN * (high - low) or math.inf)
    first = {"range": [shown[0], min(shown[1], top)]} if shown else {}
    return first | {"autorangeoptions": {"clipmax": top}}


def score_axis(run: Run) -> Json:
    """Return an axis that hides the worst outliers, which a double click shows again."""
    scores, objectives = run.scores[np.isfinite(run.scores)], run.plan.objectives
    merits = objectives.merit(scores)
    best, usual = float(merits.max()), float(np.quantile(merits, 0.25))
    ends = _without_outliers(merits, floor=usual - 2 * (best - usual))
    shown = sorted(map(objectives.score, ends))
    return titled(escaped(run.metric, 40)) | within_bounds(scores, shown)


def curves_axis(run: Run, trials: Sequence[Trial]) -> Json:
    """Return an axis that suits the quarter of the curves that end best, however far others stray.

    It is logarithmic for a loss that falls by several powers of ten.
    """
    objectives, axis = run.plan.objectives, titled(escaped(run.metric, 40))
    curves = [np.array(list(trial.curve.values()), float) for trial in trials if trial.curve]
    curves.sort(key=lambda curve: -objectives.merit(curve[-1]))
    scores, good = np.concatenate(curves), np.concatenate(curves[: math.ceil(len(curves) / 4)])
    is_loss = objectives.merit(1.0) < 0 and scores.min() > 0
    is_logarithmic = is_loss and good.max() / _RATIO_FOR_LOGARITHMS > good.min()
    if is_logarithmic:  # Plotly takes the range of such an axis in powers of ten
        scores, good = np.log10(scores), np.log10(good)
    merits, worst_good = objectives.merit(scores), float(objectives.merit(good).min())
    ends = _without_outliers(merits, floor=worst_good - (float(merits.max()) - worst_good))
    shown = sorted(map(objectives.score, ends))
    if is_logarithmic:
        return axis | {"type": "log", "exponentformat": "e"} | ({"range": shown} if shown else {})
    return axis | within_bounds(scores, shown)


def _without_outliers(merits: Array, floor: float) -> list[float]:
    """Return the range of merits from `floor` to just past the best, or none if all are in it."""
    best = float(merits.max())
    if not merits.min() < floor < best or not math.isfinite(floor):
        return []
    return [floor, best + _MARGIN * (best - floor)]
