"""What tuning gained, on rows that it never saw."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from tuner.engine.arrays import Array, Values
from tuner.models import metrics
from tuner.tuning.scores import (
    DEFAULT_SETTINGS,
    Conclusion,
    Method,
    NaiveForecast,
    OtherScore,
    Verdict,
)
from tuner.utils.rounding import score_text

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


def gain_interval(
    metric: str, better: Array, base: Array, one_row: float, method: Method = "held_out"
) -> tuple[float, float]:
    """The `interval` of one model's gain over a `base` model, within what the metric allows."""
    worst, best = metrics.score_range(metric)
    low, high = np.clip(interval(better - base, one_row, method), worst - base[0], best - base[0])
    return float(low), float(high)


def judge(
    metric: str,
    tuned: Array,
    default: Array,
    dummy: Array,
    one_row: float,
    rows: int,
    uses: int,
    method: Method = "held_out",
    other_splits: list[OtherScore] | None = None,
    baseline: str = DEFAULT_SETTINGS,
    naive: NaiveForecast | None = None,
) -> Verdict | None:
    """The verdict from three models' `jackknife` scores, or None if the metric is undefined."""
    low, high = gain_interval(metric, tuned, default, one_row, method)
    if not np.isfinite([low, high, dummy[0]]).all():
        return None
    # On noise, tuning can beat an overfitted default just by learning nothing.
    has_learned = interval(tuned - dummy, one_row, method)[0] > 0
    conclusion: Conclusion = (
        "worse" if high < 0 else "gain" if low > 0 and has_learned else "no_gain"
    )
    verdict = Verdict(
        tuned=tuned[0],
        default=default[0],
        dummy=dummy[0],
        naive=naive,
        baseline=baseline,
        gain_low=low,
        gain_high=high,
        conclusion=conclusion,
        sentence="",
        rows=rows,
        uses=uses,
        method=method,
        other_splits=other_splits or [],
    )
    sentences = [_headline(metric, verdict, has_learned), *_reservations(verdict)]
    return verdict.model_copy(update={"sentence": " ".join(sentences)})


def _headline(metric: str, verdict: Verdict, has_learned: bool) -> str:
    """The estimated gain in plain terms, and how sure it is."""
    size, baseline = _size_of_gain(metric, verdict.tuned, verdict.default), verdict.baseline
    if verdict.conclusion == "worse":
        return f"The tuned model is worse than {baseline}, with {size or 'slightly more error'}."
    if not has_learned:
        return (
            "These rows can show no gain from tuning, and the model is not clearly better than "
            "ignoring every column."
        )
    if verdict.conclusion == "gain":
        return f"Tuning gave a real gain over {baseline}, with {size or 'slightly less error'}."
    if size is None:
        return f"The tuned model is about level with {baseline} on these {verdict.rows:,} rows."
    return (
        f"The tuned model has {size} than {baseline}, but {verdict.rows:,} rows are too few to be "
        f"sure that it is {'better' if verdict.tuned > verdict.default else 'worse'}."
    )


def _size_of_gain(metric: str, tuned: float, default: float) -> str | None:
    """Such as "33% less error", where the error is what a score lacks to be perfect.

    None if it is under half a percent.
    """
    best = metrics.score_range(metric)[1]
    error = "squared error" if metric in ("r2", "neg_mean_squared_error") else "error"
    if tuned == default:
        return None
    if math.isinf(best) or default >= best:
        return f"{'less' if tuned > default else 'more'} {error}"
    percent = round(100 * (tuned - default) / (best - default))
    percent = min(percent, 100 if tuned >= best else 99)
    return f"{abs(percent):,}% {'less' if percent > 0 else 'more'} {error}" if percent else None


def _reservations(verdict: Verdict) -> Iterator[str]:
    def naive_wins(naive: NaiveForecast | None, where: str) -> Iterator[str]:
        if naive and not naive.is_beaten:
            score = score_text(naive.score)
            yield f"{where} does not beat a naive forecast: {naive.rule} scores {score}."

    yield from naive_wins(verdict.naive, "It")
    for place, other in enumerate(verdict.other_splits):
        found = "cannot be scored" if other.tuned is None else f"scores {score_text(other.tuned)}"
        start = "And" if place else f"It scores {score_text(verdict.tuned)} on these rows;"
        yield f"{start} {other.where} it {found}."
        yield from naive_wins(other.naive, "There it")
    if (uses := verdict.uses) > 1 and verdict.method == "held_out":
        yield f"The same rows have now been used {uses} times, which flatters the last score."
