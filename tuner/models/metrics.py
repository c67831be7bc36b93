"""The metrics that a job can maximise. To add one, add a `Metric` to `METRICS`."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from tuner.engine.arrays import Array, Values
from tuner.errors import unknown_name
from tuner.models import label_goals
from tuner.models.families.family import TaskName
from tuner.models.label_goals import LabelGoal, f_score
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows


@dataclass(frozen=True)
class Metric:
    """A way to score predictions, with all that a job needs to know about it.

    For example, `Metric("kappa", cohen_kappa_score, reads="labels", worst=-1, best=1)`.
    """

    name: str
    function: Callable[..., float]
    """It takes the truth, the predictions and any `sample_weight`, as in `sklearn.metrics`."""
    reads: Literal["amounts", "labels", "ranks", "probabilities"]
    """What it needs of a prediction. With ranks, only the order of the probabilities matters."""
    greater_is_better: bool = True
    """If not, the score is minus the function's value, as in scikit-learn's `neg_` scorers."""
    worst: float = -math.inf
    best: float = math.inf
    """The worst and the best score that it can give. The verdict's "less error" needs the best."""
    loss: Literal["squared_error", "absolute_error"] = "squared_error"
    """For amounts, what the blend and the dummy minimise. Boosting may try it too."""
    needs_positive: bool = False
    """Whether it takes the logarithm of a prediction."""
    label_goal: LabelGoal = label_goals.matthews
    """For labels, what the threshold or the class weights are chosen to maximise."""
    counts: Literal["rows", "each class"] | None = None
    """How it counts right and wrong rows, if it does. A score of few rows then moves in steps."""
    error_name: str = "error"
    """What the verdict calls the distance from the best score."""

    @property
    def task(self) -> TaskName:
        return "regression" if self.reads == "amounts" else "classification"

    @property
    def needs_decision(self) -> bool:
        """Whether a model's own probabilities and likeliest class would not do it justice."""
        if self.reads == "labels":
            return self.label_goal is not label_goals.accuracy
        return self.reads == "probabilities"

    def score(self, rows: Rows, predictions: Predictions) -> float:
        """Score over all the table's classes, whichever these rows have. NaN if it is undefined."""
        y, weights, chances = rows.y, rows.weights, predictions.probabilities
        if chances is None or self.reads == "labels":
            return self._apply(y, predictions.values, weights)
        n_classes, present = chances.shape[1], np.unique(y)
        absent = np.setdiff1d(np.arange(n_classes), present)
        if len(absent) and self.reads == "ranks":
            # A class without rows cannot be ranked, so the others are ranked among themselves.
            if len(present) < 2:
                return math.nan
            y, chances = np.searchsorted(present, y), chances[:, present]
            chances = chances / chances.sum(axis=1, keepdims=True).clip(1e-300)
        elif len(absent):
            # A row of no weight for each absent class tells scikit-learn that it exists.
            y, weights = np.r_[y, absent], np.r_[rows.weights_or_ones, np.zeros(len(absent))]
            chances = np.r_[chances, np.full((len(absent), n_classes), 1 / n_classes)]
        return self._apply(y, chances[:, 1] if chances.shape[1] == 2 else chances, weights)

    def _apply(self, y: Values, predicted: Values, weights: Array | None) -> float:
        options = {} if weights is None else {"sample_weight": weights}
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(skip_parameter_validation=True),
        ):
            value = float(self.function(y, predicted, **options))
        return value if self.greater_is_better else -value

    def worth_of_one_row(self, rows: Rows) -> float:
        """About how far one changed prediction moves the score. It is zero unless it `counts`."""
        if self.counts is None:
            return 0.0
        sizes, weights = np.unique(rows.y, return_counts=True)[1], rows.weights_or_ones
        unevenness = float(np.mean(weights**2) / weights.mean() ** 2)
        return unevenness / (len(rows) if self.counts == "rows" else len(sizes) * int(sizes.min()))


class _Echo(ClassifierMixin, BaseEstimator):
    """A scorer wants a model. This one is given its predictions in place of rows."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes = n_classes
        self.classes_ = np.arange(n_classes)

    def predict(self, predictions: Values) -> Values:
        return predictions

    def predict_proba(self, chances: Array) -> Array:
        return np.c_[1 - chances, chances] if chances.ndim == 1 else chances


_scorer = cache(get_scorer)


def _score_by(scorer: str, y: Values, predicted: Values, **options: object) -> float:
    model = _Echo(2 if predicted.ndim == 1 else predicted.shape[1])
    return float(_scorer(scorer)(model, predicted, y, **options))


def _scorers(names: str, **properties: Any) -> list[Metric]:
    """Make a metric of each of these scorers that the installed scikit-learn has."""
    known = [name for name in names.split() if name in get_scorer_names()]
    properties = {"worst": 0, "best": 1} | properties
    return [Metric(name, partial(_score_by, name), **properties) for name in known]


_share_explained = partial(_scorers, reads="amounts", worst=-math.inf)
_error = partial(_scorers, reads="amounts", worst=-math.inf, best=0)
_of_labels = partial(_scorers, reads="labels", counts="each class")

METRICS = [
    *_share_explained("r2", error_name="squared error"),
    *_share_explained("explained_variance"),
    *_share_explained("d2_absolute_error_score", loss="absolute_error"),
    *_error("neg_mean_squared_error", error_name="squared error"),
    *_error("neg_root_mean_squared_error neg_max_error"),
    *_error("neg_mean_absolute_error neg_median_absolute_error", loss="absolute_error"),
    *_error("neg_mean_absolute_percentage_error", loss="absolute_error"),
    *_error("neg_mean_squared_log_error neg_root_mean_squared_log_error", needs_positive=True),
    *_error("neg_mean_poisson_deviance neg_mean_gamma_deviance", needs_positive=True),
    *_scorers("neg_log_loss", reads="probabilities", worst=-math.inf, best=0),
    *_scorers("neg_brier_score", reads="probabilities", worst=-2, best=0),
    *_scorers("d2_log_loss_score d2_brier_score", reads="probabilities", worst=-math.inf),
    *_scorers("top_k_accuracy", reads="probabilities", counts="each class"),
    *_scorers("roc_auc average_precision", reads="ranks", counts="each class"),
    *_scorers("roc_auc_ovr roc_auc_ovr_weighted", reads="ranks", counts="each class"),
    *_scorers("roc_auc_ovo roc_auc_ovo_weighted", reads="ranks", counts="each class"),
    *_of_labels("accuracy", label_goal=label_goals.accuracy, counts="rows"),
    *_of_labels("f1_micro jaccard_micro precision_micro", label_goal=label_goals.accuracy),
    *_of_labels("recall_micro recall_weighted", label_goal=label_goals.accuracy),
    # Alone, recall is best if every row is called positive and precision if one is, so each
    # gets a goal that leans its way.
    *_of_labels("balanced_accuracy recall recall_macro", label_goal=label_goals.balanced_accuracy),
    *_of_labels("precision", label_goal=partial(f_score, beta=0.5)),
    *_of_labels("precision_macro", label_goal=partial(f_score, beta=0.5, average="macro")),
    *_of_labels("precision_weighted", label_goal=partial(f_score, beta=0.5, average="weighted")),
    *_of_labels("f1 jaccard", label_goal=f_score),
    *_of_labels("f1_macro jaccard_macro", label_goal=partial(f_score, average="macro")),
    *_of_labels("f1_weighted jaccard_weighted", label_goal=partial(f_score, average="weighted")),
    *_of_labels("matthews_corrcoef adjusted_rand_score adjusted_mutual_info_score", worst=-1),
    *_of_labels("positive_likelihood_ratio mutual_info_score", best=math.inf),
    *_of_labels("neg_negative_likelihood_ratio", worst=-math.inf, best=0),
    *_of_labels("rand_score normalized_mutual_info_score fowlkes_mallows_score"),
    *_of_labels("completeness_score homogeneity_score v_measure_score"),
]


def metric_named(name: str) -> Metric:
    """Return the metric of this name, or raise an `InputError` that suggests one."""
    by_name = {metric.name: metric for metric in METRICS}
    if name not in by_name:
        raise unknown_name("metric", name, sorted(by_name))
    return by_name[name]
