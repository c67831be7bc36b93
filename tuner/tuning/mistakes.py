"""How a model errs on the verdict's rows, in few enough numbers to store and to draw."""

from typing import Self

import numpy as np
from pydantic import BaseModel, Field

from tuner.engine.arrays import Array, Indices
from tuner.models.metrics import Predictions, rare_classes
from tuner.tuning.scores import RareClass
from tuner.tuning.target import Target

_MOST_CLASSES = 20
_MOST_BINS, _ROWS_IN_A_BIN = 10, 20
_THRESHOLDS = 100
_MOST_POINTS = 1000


class Confusion(BaseModel):
    classes: list[str] = Field(description="Of many, the rarer are taken together as the last.")
    rows: list[list[float]] = Field(description="By true class, and then by predicted class.")


class CalibrationBin(BaseModel):
    """Of the positive class or, among more than two, of the likeliest."""

    probability: float = Field(description="The mean that the model gave.")
    observed: float = Field(description="How often it came true.")
    rows: int


class Cut(BaseModel):
    threshold: float
    precision: float
    recall: float


class Errors(BaseModel):
    """On the verdict's rows, by their weights if they have any."""

    confusion: Confusion | None = None
    calibration: list[CalibrationBin] = []
    cuts: list[Cut] = Field(default=[], description="For two classes, by rising threshold.")
    residuals: list[tuple[float, float]] = Field(
        default=[], description="For a regression, pairs of a prediction and the truth less it."
    )

    @classmethod
    def of(cls, target: Target, rows: Indices, predictions: Predictions) -> Self:
        y, predicted, chances = target.y[rows], predictions.values, predictions.probabilities
        if chances is None:
            pairs = np.c_[predicted, y - predicted][:: 1 + (len(rows) - 1) // _MOST_POINTS]
            return cls(residuals=pairs.tolist())
        weights = np.ones(len(rows)) if target.weights is None else target.weights[rows]
        is_binary = chances.shape[1] == 2
        claimed = np.ones(len(rows), int) if is_binary else chances.argmax(axis=1)
        chance, is_true = chances[np.arange(len(rows)), claimed], y == claimed
        return cls(
            confusion=_confusion(target, y, predicted, weights),
            calibration=_calibration(chance, is_true, weights),
            cuts=_cuts(chance, is_true, weights) if is_binary else [],
        )


def rare_class_scores(target: Target, rows: Indices, labels: Indices) -> list[RareClass]:
    """The precision and the recall of each rare class that these rows have, the rarest first."""
    assert target.labels is not None
    y, counts, found = target.y[rows], target.class_counts(), []
    weights = np.ones(len(rows)) if target.weights is None else target.weights[rows]
    for code in sorted(np.intersect1d(rare_classes(counts), y), key=counts.__getitem__):
        is_true, is_called = y == code, labels == code
        hits = weights[is_true & is_called].sum()
        scores = RareClass(
            label=target.labels.tolist()[code],
            rows=is_true.sum(),
            recall=hits / weights[is_true].sum(),
            precision=hits / weights[is_called].sum() if is_called.any() else None,
        )
        found.append(scores)
    return found[:_MOST_CLASSES]


def _confusion(target: Target, y: Indices, predicted: Indices, weights: Array) -> Confusion:
    assert target.labels is not None
    shown = np.sort(np.argsort(-np.bincount(target.y), kind="stable")[:_MOST_CLASSES])
    classes = [str(label) for label in target.labels[shown].tolist()]
    classes += ["all others"] * (len(shown) < len(target.labels))
    place = np.full(len(target.labels), len(classes) - 1)
    place[shown] = range(len(shown))
    cells = np.bincount(place[y] * len(classes) + place[predicted], weights, len(classes) ** 2)
    return Confusion(
        classes=classes, rows=cells.astype(float).reshape(len(classes), -1).round(2).tolist()
    )


def _calibration(chance: Array, is_true: Array, weights: Array) -> list[CalibrationBin]:
    """In bins of about equal rows. Equal probabilities share one."""
    count = min(_MOST_BINS, max(2, len(chance) // _ROWS_IN_A_BIN))
    bins = np.searchsorted(np.sort(chance), chance) * count // len(chance)
    return [
        CalibrationBin(
            probability=np.average(chance[is_in], weights=weights[is_in]),
            observed=np.average(is_true[is_in], weights=weights[is_in]),
            rows=is_in.sum(),
        )
        for is_in in (bins == each for each in np.unique(bins))
    ]


def _cuts(chance: Array, is_true: Array, weights: Array) -> list[Cut]:
    even, usual = np.arange(_THRESHOLDS) / _THRESHOLDS, np.quantile(chance, np.linspace(0, 1, 50))
    thresholds = np.unique(np.r_[even, [float(f"{each:.3g}") for each in usual]])
    order = np.argsort(-chance, kind="stable")
    called, hits = np.cumsum(weights[order]), np.cumsum((weights * is_true)[order])
    counts = np.searchsorted(-chance[order], -thresholds, side="right")
    return [
        Cut(threshold=cut, precision=hits[n - 1] / called[n - 1], recall=hits[n - 1] / hits[-1])
        for cut, n in zip(thresholds, counts, strict=True)
        if n and hits[-1]
    ]
