"""The verdict: what tuning gained on rows that it never saw, in figures and in words."""

import math
from collections.abc import Iterator

import numpy as np

from tuner.engine.arrays import Array
from tuner.models.metrics import Metric
from tuner.tuning.evaluation.jackknife import gain_interval, interval
from tuner.tuning.scores import (
    DEFAULT_SETTINGS,
    Conclusion,
    Method,
    NaiveForecast,
    OtherScore,
    Verdict,
)
from tuner.utils.rounding import score_text


def no_verdict(reason: str) -> str:
    return f"There is no verdict: {reason}. The search's own score is optimistic."


def judge(
    metric: Metric,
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
    """Make the verdict from three models' `jackknife` merits, unless the metric is undefined."""
    low, high = gain_interval(metric, tuned, default, one_row, method)
    if not np.isfinite([low, high, dummy[0]]).all():
        return None
    # On noise, tuning can beat an overfitted default just by learning nothing.
    has_learned = interval(tuned - dummy, one_row, method)[0] > 0
    conclusion: Conclusion = (
        "worse" if high < 0 else "gain" if low > 0 and has_learned else "no_gain"
    )
    verdict = Verdict(
        tuned=metric.score_of(tuned[0]),
        default=metric.score_of(default[0]),
        dummy=metric.score_of(dummy[0]),
        direction=metric.direction,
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


def _headline(metric: Metric, verdict: Verdict, has_learned: bool) -> str:
    """Give the estimated gain in plain terms, and say how sure it is."""
    merits = map(metric.merit_of, (verdict.tuned, verdict.default))
    size, baseline = _size_of_gain(metric, *merits), verdict.baseline
    if verdict.conclusion == "worse":
        return f"The tuned model is worse than {baseline}, with {size or 'slightly more error'}."
    if not has_learned and size and verdict.gain_low > 0:
        return (
            f"The tuned model has {size} than {baseline}, but it is not clearly better than "
            "ignoring every column."
        )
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
        f"sure that it is {'better' if verdict.gain > 0 else 'worse'}."
    )


def _size_of_gain(metric: Metric, tuned: float, default: float) -> str | None:
    """Say how much less or more error there is, where error is what a score lacks to be perfect.

    It returns words such as "33% less error", or None for under half a percent.
    """
    best, error = metric.best, metric.error_name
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
        start = "And" if place else f"The model scores {score_text(verdict.tuned)} on these rows;"
        yield f"{start} {other.where} it {found}."
        yield from naive_wins(other.naive, "There it")
    if (uses := verdict.uses) > 1 and verdict.method != "nested":
        yield f"The same rows have now been used {uses} times, which flatters the last score."
