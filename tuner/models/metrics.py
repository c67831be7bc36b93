"""The metrics that a job can be scored by. To add one, add a `Metric` to `METRICS`."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
from sklearn import config_context
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin

from tuner.engine.arrays import Array, Indices, Values
from tuner.engine.objectives import Direction
from tuner.errors import InputError
from tuner.models import label_goals
from tuner.models.decision import Decision, Evidence, Rule, cut_points, least_cost, maximising
from tuner.models.families.family import TaskName
from tuner.models.label_goals import f_score
from tuner.models.losses import ABSOLUTE, SQUARED, Loss
from tuner.models.predictions import Predictions
from tuner.models.rows import Rows

COST = "cost"
"""The name of the metric of a job that has costs."""


def _likeliest(plain: Decision, evidence: Evidence) -> Decision:
    return maximising(label_goals.accuracy)(plain, evidence)


@dataclass(frozen=True)
class Metric:
    """A way to score predictions, with all that a job needs to know about it.

    For example, `Metric("hinge", hinge_loss, reads="ranks", direction="minimize", best=0)`.
    """

    name: str
    function: Callable[..., float]
    """It takes the truth, the predictions and any `sample_weight`, as in `sklearn.metrics`."""
    reads: Literal["amounts", "labels", "ranks", "probabilities"]
    """What it needs of a prediction. With ranks, only the order of the probabilities matters."""
    direction: Direction = "maximize"
    worst: float = -math.inf
    best: float = math.inf
    """The worst and the best `merit`. The verdict's "less error" needs the best."""
    loss: Loss = SQUARED
    """For amounts, what the models, the blend and the dummy minimise."""
    needs_positive: bool = False
    """Whether it takes the logarithm of a prediction."""
    rule: Rule = maximising(label_goals.matthews)  # noqa: RUF009
    """For labels, how they follow from the probabilities."""
    counts: Literal["rows", "each class"] | None = None
    """How it counts right and wrong rows, if it does. A score of few rows then moves in steps."""
    error_name: str = "error"
    """What the verdict calls the distance from the best score."""
    takes_weights: bool = True

    @property
    def task(self) -> TaskName:
        return "regression" if self.reads == "amounts" else "classification"

    @property
    def is_ordinal(self) -> bool:
        return self.rule is cut_points

    @property
    def needs_rule(self) -> bool:
        """Whether a model's likeliest class, or its mean, would not do it justice."""
        return self.rule is not _likeliest if self.reads == "labels" else self.loss.needs_line

    def merit(self, rows: Rows, predictions: Predictions) -> float:
        """Return the score with the sign that makes more better, or NaN if it is undefined."""
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(skip_parameter_validation=True),
        ):
            return self.merit_of(self._value(rows, predictions))

    def score_of(self, merit: float) -> float:
        """Return the score that users see, which for an error is a positive number."""
        return merit if self.direction == "maximize" else 0.0 - merit

    merit_of = score_of

    def _value(self, rows: Rows, predictions: Predictions) -> float:
        """Score over all the table's classes, whichever these rows have."""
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
        return float(self.function(y, predicted, **options))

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


_scorer = cache(sk.get_scorer)


def _score_by(scorer: str, y: Values, predicted: Values, **options: object) -> float:
    model = _Echo(2 if predicted.ndim == 1 else predicted.shape[1])
    return float(_scorer(scorer)(model, predicted, y, **options))


def _scorers(names: str, **properties: Any) -> list[Metric]:
    """Make a metric of each of these scorers that the installed scikit-learn has."""
    known = [name for name in names.split() if name in sk.get_scorer_names()]
    properties = {"worst": 0, "best": 1} | properties
    return [Metric(name, partial(_score_by, name), **properties) for name in known]


def _quadratic_kappa(y: Indices, labels: Indices, sample_weight: Array | None = None) -> float:
    """Ratings keep their distances also where these rows lack one between them."""
    ratings = np.arange(max(y.max(), labels.max()) + 1)
    options = {"labels": ratings, "weights": "quadratic", "sample_weight": sample_weight}
    return float(sk.cohen_kappa_score(y, labels, **options))


def _mean_cost(
    costs: Array, y: Indices, labels: Indices, sample_weight: Array | None = None
) -> float:
    return float(np.average(costs[y, labels], weights=sample_weight))


def _deviance(name: str, power: float) -> Metric:
    function, loss = partial(sk.mean_tweedie_deviance, power=power), Loss("deviance", power)
    return _error(name, function, loss=loss, needs_positive=True, error_name="deviance")


_error = partial(Metric, reads="amounts", direction="minimize", best=0)
_share_explained = partial(_scorers, reads="amounts", worst=-math.inf)
_negated = partial(_scorers, reads="amounts", worst=-math.inf, best=0)
_of_labels = partial(_scorers, reads="labels", counts="each class")
_of_ranks = partial(_scorers, reads="ranks", counts="each class")
_kappa = partial(Metric, reads="labels", worst=-1, best=1)
_f = partial(maximising, f_score)
_LOG, _RELATIVE = Loss("squared_log"), Loss("relative")

METRICS = [
    _error("rmse", sk.root_mean_squared_error),
    _error("mse", sk.mean_squared_error, error_name="squared error"),
    _error("mae", sk.mean_absolute_error, loss=ABSOLUTE),
    _error("mape", sk.mean_absolute_percentage_error, loss=_RELATIVE),
    _error("rmsle", sk.root_mean_squared_log_error, loss=_LOG, needs_positive=True),
    _deviance("poisson", 1),
    _deviance("gamma", 2),
    _error("log_loss", sk.log_loss, reads="probabilities"),
    replace(_of_ranks("roc_auc_ovr")[0], name="auc"),
    _kappa("kappa", sk.cohen_kappa_score, rule=maximising(label_goals.kappa), counts="each class"),
    _kappa("quadratic_kappa", _quadratic_kappa, rule=cut_points, counts="rows"),
    *_share_explained("r2", error_name="squared error"),
    *_share_explained("explained_variance"),
    *_share_explained("d2_absolute_error_score", loss=ABSOLUTE),
    *_negated("neg_mean_squared_error", error_name="squared error"),
    *_negated("neg_root_mean_squared_error neg_max_error"),
    *_negated("neg_mean_absolute_error neg_median_absolute_error", loss=ABSOLUTE),
    *_negated("neg_mean_absolute_percentage_error", loss=_RELATIVE),
    *_negated("neg_mean_squared_log_error", loss=_LOG, needs_positive=True),
    *_negated("neg_root_mean_squared_log_error", loss=_LOG, needs_positive=True),
    *_negated("neg_mean_poisson_deviance", loss=Loss("deviance", 1), needs_positive=True),
    *_negated("neg_mean_gamma_deviance", loss=Loss("deviance", 2), needs_positive=True),
    *_scorers("neg_log_loss", reads="probabilities", worst=-math.inf, best=0),
    *_scorers("neg_brier_score", reads="probabilities", worst=-2, best=0),
    *_scorers("d2_log_loss_score d2_brier_score", reads="probabilities", worst=-math.inf),
    *_scorers("top_k_accuracy", reads="probabilities", counts="each class"),
    *_of_ranks("roc_auc average_precision"),
    *_of_ranks("roc_auc_ovr roc_auc_ovr_weighted roc_auc_ovo roc_auc_ovo_weighted"),
    *_of_labels("accuracy", rule=_likeliest, counts="rows"),
    *_of_labels("f1_micro jaccard_micro precision_micro", rule=_likeliest),
    *_of_labels("recall_micro recall_weighted", rule=_likeliest),
    # Alone, recall is best if every row is called positive and precision if one is, so each
    # gets a goal that leans its way.
    *_of_labels(
        "balanced_accuracy recall recall_macro", rule=maximising(label_goals.balanced_accuracy)
    ),
    *_of_labels("precision", rule=_f(beta=0.5)),
    *_of_labels("precision_macro", rule=_f(beta=0.5, average="macro")),
    *_of_labels("precision_weighted", rule=_f(beta=0.5, average="weighted")),
    *_of_labels("f1 jaccard", rule=_f()),
    *_of_labels("f1_macro jaccard_macro", rule=_f(average="macro")),
    *_of_labels("f1_weighted jaccard_weighted", rule=_f(average="weighted")),
    *_of_labels("matthews_corrcoef adjusted_rand_score adjusted_mutual_info_score", worst=-1),
    *_of_labels("positive_likelihood_ratio mutual_info_score", best=math.inf),
    *_of_labels("neg_negative_likelihood_ratio", worst=-math.inf, best=0),
    *_of_labels("rand_score normalized_mutual_info_score fowlkes_mallows_score"),
    *_of_labels("completeness_score homogeneity_score v_measure_score"),
]

WITH_A_PARAMETER = {
    "fbeta:2": "a number above 0",
    "pinball:0.9": "a quantile between 0 and 1",
    "tweedie:1.5": "a power from 1 to 2",
}
"""An example of each metric that takes a number, and what that number must be."""


def metric_named(name: str, classes: int = 2) -> Metric | None:
    """Return the built-in metric of this name for so many classes, or None if there is none."""
    by_name = {metric.name: metric for metric in METRICS}
    if name == "quadratic_kappa" and classes == 2:  # with one kind of mistake, weights do nothing
        return replace(by_name["kappa"], name=name)
    kind, _, text = name.partition(":")
    example = next((each for each in WITH_A_PARAMETER if each.startswith(f"{kind}:")), None)
    if example is None:
        return by_name.get(name)
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if kind == "pinball" and 0 < number < 1:
        function = partial(sk.mean_pinball_loss, alpha=number)
        return _error(name, function, loss=Loss("pinball", number), error_name="pinball loss")
    if kind == "tweedie" and 1 <= number <= 2:
        return _deviance(name, number)
    if kind == "fbeta" and 0 < number < 1e6:
        average = None if classes == 2 else "macro"
        function = partial(sk.fbeta_score, beta=number, average=average or "binary")
        rule = _f(beta=number, average=average)
        return Metric(name, function, "labels", worst=0, best=1, rule=rule, counts="each class")
    raise InputError(f"The metric {kind} needs {WITH_A_PARAMETER[example]}, as in {example!r}.")


def cost_metric(costs: Array) -> Metric:
    """Return the mean cost of a row's label. The `costs` are by true class, and then by label."""
    best = 0 if costs.min() >= 0 else math.inf  # a gain is no share of a cost that may be negative
    function, rule = partial(_mean_cost, costs), partial(least_cost, costs)
    return _error(COST, function, reads="labels", rule=rule, best=best, error_name="cost")
