"""What tuning gained, on rows that it never saw."""

import math
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field, computed_field
from scipy.special import stdtrit

from tuner.engine.arrays import Array, Values
from tuner.models import metrics
from tuner.rounding import digits_to_tell_apart, score_text
from tuner.tuning.splits import Doubt

Method = Literal["held_out", "nested"]

SCORINGS = 31
"""How often the jackknife scores a model, at most."""
_DEFAULT_SETTINGS = "the default settings"

_OVERLAP = 1.5
"""Folds share their training rows, so their mean varies more than it seems to. This is Nadeau and
Bengio's correction of the standard error, for five folds."""


class OtherScore(BaseModel):
    """The tuned settings, fitted and scored on the split that a warning asks for."""

    code: Doubt = Field(description="That of the warning.")
    column: str
    tuned: float | None = Field(description="Null if these rows cannot be scored.")
    dummy: float | None
    rows: int

    @computed_field  # type: ignore[prop-decorator]
    @property
    def where(self) -> str:
        if self.code == "time_order":
            return f"on the latest rows by {self.column!r}"
        return f"on rows with a new {self.column!r}"


class Verdict(BaseModel):
    """Scores on rows that tuning never saw, and the 95% interval of tuned less default."""

    tuned: float = Field(
        description="The score of what is delivered: the blend, or the best trial."
    )
    default: float = Field(description="That of what a sensible user fits with no search.")
    baseline: str = Field(default=_DEFAULT_SETTINGS, description="That default, in words.")
    dummy: float = Field(description="A model that ignores every column.")
    gain_low: float = Field(description="The lower end of the interval.")
    gain_high: float = Field(description="The upper end of the interval.")
    conclusion: Literal["gain", "no_gain", "worse"] = Field(description="gain, no_gain or worse.")
    sentence: str = Field(description="The conclusion in words.")
    rows: int = Field(description="How many rows were scored.")
    uses: int = Field(description="How often these rows have judged this job.")
    method: Method = Field(
        default="held_out",
        description="A small table is judged by nested cross-validation of a shorter search.",
    )
    nested_trials: int = Field(default=0, description="The trials of each such search, at least.")
    other_splits: list[OtherScore] = Field(
        default=[],
        description="Where shuffled rows flatter the model, its score on the right ones.",
    )

    @property
    def digits(self) -> int:
        return digits_to_tell_apart([self.tuned, self.default])

    @property
    def basis(self) -> str:
        if self.method == "nested":
            return f"on {self.rows} rows, each kept from a shorter search (nested cross-validation)"
        return f"on {self.rows} rows that tuning never saw"


class Comparison(BaseModel):
    """The earlier job's model and this one, on the verdict's rows that the earlier never saw."""

    job: int | None
    rows: int
    old: float | None = None
    new: float | None = None
    gain_low: float | None = Field(default=None, description="Of the 95% interval of new less old.")
    gain_high: float | None = None
    conclusion: Literal["switch", "keep", "either", "unknown"]
    sentence: str


class ColumnImportance(BaseModel):
    column: str
    loss: float = Field(description="How much of the score is lost when the column is shuffled.")
    low: float = Field(description="The lower end of its 95% interval.")
    high: float = Field(description="The upper end of its 95% interval.")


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
    baseline: str = _DEFAULT_SETTINGS,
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
