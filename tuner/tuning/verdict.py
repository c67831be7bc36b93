"""What tuning gained, on rows that it never saw."""

import math
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from tuner.engine.arrays import Array, Values
from tuner.models import metrics
from tuner.rounding import score_text
from tuner.tuning.scores import DEFAULT_SETTINGS, Method, OtherScore, Verdict

SCORINGS = 31
"""How often the jackknife scores a model, at most."""

_OVERLAP = 1.5
"""Folds share their training rows, so their mean varies more than it seems to. This is Nadeau and
Bengio's correction of the standard error, for five folds."""


def no_verdict(reason: str) -> str:
    return f"There is no verdict: {reason}. The search's own score is optimistic."


def jackknife(
    metric: str,
    y: Values,
    predictions: metrics.Predictions,
    batches: Values,
    weights: Array | None = None,
) -> Array:
    """The score on all rows, followed by the scores without each batch in turn."""
    scores = []
    for left_out in [-1, *np.unique(batches)]:
        rows = np.flatnonzero(batches != left_out)
        try:
            own = None if weights is None else weights[rows]
            scores.append(metrics.score(metric, y[rows], predictions.of(rows), own))
        except ValueError:  # the batch held all of one class
            scores.append(math.nan)
    return np.array(scores, dtype=float)


def interval(
    differences: Array, one_row: float, method: Method = "held_out"
) -> tuple[float, float]:
    """From two models' differences in `jackknife` scores. NaN if the rows cannot give one.

    Few rows show less than there is to see, so the interval allows for a little more. For a metric
    that counts, that is one changed prediction in each direction, which is worth `one_row`. Other
    metrics have no largest error, so each end gets one more batch like the farthest on its side.
    """
    partial = differences[1:][np.isfinite(differences[1:])]
    if (batches := len(partial)) < 2:
        return math.nan, math.nan
    variance = (batches - 1) * partial.var() + 2 * one_row**2
    errors = stdtrit(batches - 1, 0.975) * (_OVERLAP if method == "nested" else 1)
    pulls = (partial.mean() - partial) * (batches - 1) / batches  # of each batch on the gain
    down, up = (0, 0) if one_row else (pulls.min(), pulls.max())
    return (
        float(differences[0] + down - errors * math.sqrt(variance + down**2)),
        float(differences[0] + up + errors * math.sqrt(variance + up**2)),
    )


def judge(
    tuned: Array,
    default: Array,
    dummy: Array,
    one_row: float,
    rows: int,
    uses: int,
    method: Method = "held_out",
    other_splits: list[OtherScore] | None = None,
    baseline: str = DEFAULT_SETTINGS,
) -> Verdict | None:
    low, high = interval(tuned - default, one_row, method)
    if not np.isfinite([low, high, dummy[0]]).all():
        return None
    # On noise, tuning can beat an overfitted default just by learning nothing.
    has_learned = interval(tuned - dummy, one_row, method)[0] > 0
    conclusion: Literal["gain", "no_gain", "worse"] = (
        "worse" if high < 0 else "gain" if low > 0 and has_learned else "no_gain"
    )
    sentence = {
        "gain": f"Tuning gave a real gain over {baseline}",
        "no_gain": f"Tuning gave no gain over {baseline} that these rows can show",
        "worse": f"The tuned model is worse than {baseline}",
    }[conclusion]
    if not has_learned:
        if conclusion == "no_gain":
            sentence = "These rows can show no gain from tuning"
        sentence += ", and the model is not clearly better than ignoring every column"
    sentence += "."
    for other in other_splits or []:
        found = "it cannot be scored"
        if other.tuned is not None:
            found = f"it scores {score_text(other.tuned)}"
        sentence += f" It scores {score_text(tuned[0])} on these rows; {other.where} {found}."
    if uses > 1 and method == "held_out":
        sentence += (
            f" The same rows have now been used {uses} times, which flatters the last score."
        )
    scores = {"tuned": tuned[0], "default": default[0], "dummy": dummy[0]}
    return Verdict(
        **scores,
        baseline=baseline,
        gain_low=low,
        gain_high=high,
        conclusion=conclusion,
        sentence=sentence,
        rows=rows,
        uses=uses,
        method=method,
        other_splits=other_splits or [],
    )
