"""What tuning gained, on rows that it never saw."""

import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from scipy.special import stdtrit

Array = NDArray[np.float64]


class Verdict(BaseModel):
    """Scores on held-out rows, and the two-sided 95% interval of tuned less default."""

    tuned: float
    default: float = Field(description="The same model family with its default settings.")
    dummy: float = Field(description="A model that ignores every column.")
    gain_low: float
    gain_high: float
    conclusion: Literal["gain", "no_gain", "worse"]
    sentence: str
    rows: int
    uses: int = Field(description="How often these rows have judged this job.")


class _Replay:
    """A model's answers for the held-out rows, worked out once and then looked up by row."""

    def __init__(self, model: Any, X: Any) -> None:
        self._model, self._X = model, X
        self._answers: dict[str, Any] = {}
        if hasattr(model, "classes_"):
            self.classes_ = model.classes_

    def __getattr__(self, name: str) -> Callable[[Any], Any]:
        method = getattr(self._model, name)

        def look_up(rows: Any) -> Any:
            if name not in self._answers:
                self._answers[name] = method(self._X)
            return self._answers[name][rows]

        look_up.__name__ = name  # scorers go by it
        return look_up

    def __sklearn_tags__(self) -> Any:
        return self._model.__sklearn_tags__()


def jackknife(model: Any, scorer: Any, X: Any, y: Any, batches: NDArray[Any]) -> Array:
    """The score on all rows, followed by the scores without each batch in turn."""
    replay, scores = _Replay(model, X), []
    for left_out in [-1, *np.unique(batches)]:
        rows = np.flatnonzero(batches != left_out)
        try:
            scores.append(scorer(replay, rows, y[rows]))
        except ValueError:  # the batch held all of one class
            scores.append(math.nan)
    return np.array(scores, dtype=float)


def interval(differences: Array, one_row: float) -> tuple[float, float]:
    """From two models' differences in `jackknife` scores. NaN if the rows cannot give one.

    `one_row` is what one changed prediction is worth. Two models that agree on a few rows may
    still differ, so the variance always counts a row changed in each direction.
    """
    partial = differences[1:][np.isfinite(differences[1:])]
    if len(partial) < 2:
        return math.nan, math.nan
    error = math.sqrt((len(partial) - 1) * partial.var() + 2 * one_row**2)
    margin = float(stdtrit(len(partial) - 1, 0.975)) * error
    return float(differences[0]) - margin, float(differences[0]) + margin


def judge(
    tuned: Array, default: Array, dummy: Array, one_row: float, rows: int, uses: int
) -> Verdict | None:
    low, high = interval(tuned - default, one_row)
    if not np.isfinite([low, high, dummy[0]]).all():
        return None
    # On noise, tuning can beat an overfitted default just by learning nothing.
    has_learned = interval(tuned - dummy, one_row)[0] > 0
    conclusion: Literal["gain", "no_gain", "worse"] = (
        "worse" if high < 0 else "gain" if low > 0 and has_learned else "no_gain"
    )
    sentence = {
        "gain": "Tuning gave a real gain over the default settings",
        "no_gain": "Tuning gave no gain over the default settings that these rows can show",
        "worse": "The tuned model is worse than the default settings",
    }[conclusion]
    if not has_learned:
        if conclusion == "no_gain":
            sentence = "These rows can show no gain from tuning"
        sentence += ", and the model is not clearly better than ignoring every column"
    sentence += "."
    if uses > 1:
        sentence += (
            f" The same rows have now been used {uses} times, which flatters the last score."
        )
    scores = {"tuned": tuned[0], "default": default[0], "dummy": dummy[0]}
    return Verdict(
        **scores,
        gain_low=low,
        gain_high=high,
        conclusion=conclusion,
        sentence=sentence,
        rows=rows,
        uses=uses,
    )
