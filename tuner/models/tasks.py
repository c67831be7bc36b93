"""All that differs between predicting amounts and predicting classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from tuner.engine.arrays import Array, Indices, Values
from tuner.models.calibration import Calibration, Spread, class_totals, weights_for
from tuner.models.decision import Decision, decide, rare_classes
from tuner.models.delivered import Calibrated, Floored
from tuner.models.families.family import Family, TaskName
from tuner.models.label_goals import LabelGoal, f_score
from tuner.models.metrics import Metric
from tuner.models.predictions import Output, Predictions
from tuner.models.rows import Rows

FitOptions = dict[str, object]


class Task(ABC):
    """A `Regression` or a `Classification` of one table."""

    name: ClassVar[TaskName]

    @property
    @abstractmethod
    def n_classes(self) -> int:
        """How many classes the table has, which is none for a regression."""

    @abstractmethod
    def strata(self, rows: Rows) -> Indices | None:
        """Return the classes that a split or a sample of these rows should keep in proportion."""

    @abstractmethod
    def usual_metrics(self, rows: Rows) -> list[str]:
        """Name the metrics to offer to a user, with the default one first."""

    @abstractmethod
    def wrap(
        self, estimator: BaseEstimator, family: Family, metric: Metric, rows: Rows
    ) -> tuple[BaseEstimator, FitOptions]:
        """Return a pipeline's last step for a fit on some of these rows, and options for `fit`."""

    @abstractmethod
    def output(self, model: BaseEstimator, X: Values) -> Output:
        """Apply a fitted last step to preprocessed rows."""

    @abstractmethod
    def fold_predictions(
        self, metric: Metric, output: Output, rows: Rows
    ) -> tuple[Predictions, float | None]:
        """Return the predictions on which a fold is scored, and any smoother score to search by."""

    @abstractmethod
    def compact(self, output: Output) -> Output:
        """Return the same output on a scale for which 32 bits are enough."""

    @abstractmethod
    def calibration(self, output: Output, rows: Rows) -> Calibration | None:
        """Calibrate a classifier on rows that it never saw."""

    @abstractmethod
    def outcomes(self, blendable: Array, rows: Rows) -> Array:
        """Reduce amounts or probabilities to the one number for each row that a loss needs.

        The outcomes of a blend are the mean of its members' outcomes.
        """

    @abstractmethod
    def loss(self, metric: Metric, rows: Rows) -> Callable[[Array], Array]:
        """Return what a blend minimises, as a function of one or more rows of `outcomes`."""

    @abstractmethod
    def predictions(
        self, metric: Metric, outputs: list[Output], known: tuple[Output, Rows] | None, train: Rows
    ) -> list[Predictions]:
        """Turn the outputs of a fit on the `train` rows into what a user would get.

        `known` is the output of such fits on rows that they never saw, to calibrate by.
        """

    @abstractmethod
    def dummy(
        self, metric: Metric, rows: Rows, train: list[Indices], sizes: list[int]
    ) -> Predictions:
        """Predict so many rows from each set of training rows, while ignoring every column."""

    @abstractmethod
    def repeating(self, earlier: Array, rows: Rows, others: Rows) -> Predictions:
        """Forecast each row as an earlier value, or where that is NaN as usual for the `others`."""


@dataclass(frozen=True)
class Regression(Task):
    """The task of predicting amounts."""

    name: ClassVar[TaskName] = "regression"
    floor: float
    """The least that is predicted."""

    @property
    def n_classes(self) -> int:
        return 0

    def strata(self, rows: Rows) -> None:
        return None

    def usual_metrics(self, rows: Rows) -> list[str]:
        return ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]

    def wrap(
        self, estimator: BaseEstimator, family: Family, metric: Metric, rows: Rows
    ) -> tuple[BaseEstimator, FitOptions]:
        if not metric.needs_positive:
            return estimator, {}
        y = rows.y  # the floor lies below every target but zero
        return Floored(estimator, float(y.min() if y.min() < 0 else y[y > 0].min() / 100)), {}

    def output(self, model: BaseEstimator, X: Values) -> Output:
        return Output.of_amounts(model.predict(X))

    def fold_predictions(
        self, metric: Metric, output: Output, rows: Rows
    ) -> tuple[Predictions, None]:
        return Predictions(output.values), None

    def compact(self, output: Output) -> Output:
        amounts = output.values
        spread = Spread(amounts.mean(keepdims=True), float(amounts.std()) or 1.0)
        return Output(spread.standardised(amounts), spread)

    def calibration(self, output: Output, rows: Rows) -> None:
        return None

    def outcomes(self, blendable: Array, rows: Rows) -> Array:
        """These are the errors, in standard deviations of the target."""
        return np.asarray((blendable - rows.y) / (rows.y.std() or 1))

    def loss(self, metric: Metric, rows: Rows) -> Callable[[Array], Array]:
        size = np.abs if metric.loss == "absolute_error" else np.square
        return lambda errors: np.average(size(errors), axis=-1, weights=rows.weights)

    def predictions(
        self, metric: Metric, outputs: list[Output], known: tuple[Output, Rows] | None, train: Rows
    ) -> list[Predictions]:
        return [Predictions(output.values.clip(self.floor)) for output in outputs]

    def dummy(
        self, metric: Metric, rows: Rows, train: list[Indices], sizes: list[int]
    ) -> Predictions:
        def typical(some: Rows) -> float:
            if metric.loss == "squared_error":
                return float(np.average(some.y, weights=some.weights))
            if some.weights is None:
                return float(np.median(some.y))
            order = np.argsort(some.y)
            middle = np.searchsorted(some.weights[order].cumsum(), some.weights.sum() / 2)
            return float(some.y[order][middle])

        return Predictions(np.repeat([typical(rows.take(each)) for each in train], sizes))

    def repeating(self, earlier: Array, rows: Rows, others: Rows) -> Predictions:
        return Predictions(np.where(np.isnan(earlier), others.y.mean(), earlier))


@dataclass(frozen=True)
class Classification(Task):
    """The task of predicting classes, which the rows give by their index in `labels`."""

    name: ClassVar[TaskName] = "classification"
    labels: Values
    """Of two, the second is the positive class of metrics such as f1."""
    totals: Array
    """The weight of each class's rows in the whole table."""
    threshold: float | None = None
    """The user's, which replaces the one that would be chosen."""

    @property
    def n_classes(self) -> int:
        return len(self.labels)

    @property
    def is_swapped(self) -> bool:
        """Whether the positive class is the first of the two in sorted order."""
        return bool(self.labels[0] > self.labels[1])

    def totals_of(self, rows: Rows) -> Array:
        return class_totals(rows.y, self.n_classes, rows.weights)

    def strata(self, rows: Rows) -> Indices:
        return rows.y

    def usual_metrics(self, rows: Rows) -> list[str]:
        names = ["accuracy", "balanced_accuracy", "neg_log_loss", "matthews_corrcoef"]
        if self.n_classes > 2:
            names += ["f1_macro", "roc_auc_ovr"]
        else:
            names += ["roc_auc", "average_precision", "f1", "precision", "recall"]
        if len(
            rare_classes(np.bincount(rows.y), rows.y)
        ):  # which accuracy would reward for ignoring
            names.insert(0, "roc_auc" if self.n_classes == 2 else "balanced_accuracy")
        return list(dict.fromkeys(names))

    def wrap(
        self, estimator: BaseEstimator, family: Family, metric: Metric, rows: Rows
    ) -> tuple[BaseEstimator, FitOptions]:
        totals = self.totals_of(rows)
        model = Calibrated(estimator, totals / totals.sum(), family.logits_grow)
        return model, {"sampled_from": totals}

    def output(self, model: Calibrated, X: Values) -> Output:
        return model.logits(X)

    def fold_predictions(
        self, metric: Metric, output: Output, rows: Rows
    ) -> tuple[Predictions, float | None]:
        """A metric that counts labels moves in steps, so it is searched by the log loss.

        The fold's own rows calibrate the output. That is a slope and the classes' shares, and the
        threshold follows from those alone, so it learns next to nothing from their labels.
        """
        decision = Decision.plain(Calibration.none(output.spread))
        if metric.reads != "ranks":
            totals = np.bincount(rows.y, rows.weights, self.n_classes).astype(float)
            goal = metric.label_goal if metric.reads == "labels" else None
            decision = decide(goal, output, rows, totals, trusts_labels=False)
        predictions = decision.predictions(output.standardised)
        if metric.reads != "labels" or predictions.probabilities is None:
            return predictions, None
        outcomes = self.outcomes(predictions.probabilities, rows)
        return predictions, float(np.average(np.log(outcomes), weights=rows.weights))

    def compact(self, output: Output) -> Output:
        return output

    def calibration(self, output: Output, rows: Rows) -> Calibration:
        return decide(None, output, rows, self.totals).calibration

    def outcomes(self, blendable: Array, rows: Rows) -> Array:
        """These are the probabilities of the rows' true classes."""
        return np.asarray(blendable[np.arange(len(rows)), rows.y].clip(1e-12))

    def loss(self, metric: Metric, rows: Rows) -> Callable[[Array], Array]:
        shares = weights_for(rows.y, self.totals / self.totals.sum(), rows.weights) / len(rows)
        return lambda chances: -np.log(chances) @ shares

    def decision(self, metric: Metric, output: Output, rows: Rows, totals: Array) -> Decision:
        """Calibrate on rows that the models never saw, and choose how rows get their labels.

        The rule serves the metric if that counts labels, and else it finds any rare classes.
        """
        goal: LabelGoal | None = metric.label_goal
        if metric.reads != "labels":
            rare = rare_classes(totals, rows.y).tolist()
            goal = partial(f_score, classes=rare) if rare else None
        return decide(goal, output, rows, totals).at(self.threshold)

    def uncalibrated(self, spread: Spread) -> Decision:
        """Keep a model's own probabilities, and give each row its likeliest class."""
        return Decision.plain(Calibration.none(spread)).at(self.threshold)

    def predictions(
        self, metric: Metric, outputs: list[Output], known: tuple[Output, Rows] | None, train: Rows
    ) -> list[Predictions]:
        decision = self.decision(metric, *known, self.totals_of(train)) if known else None
        return [
            (decision or self.uncalibrated(output.spread)).predictions(output.standardised)
            for output in outputs
        ]

    def dummy(
        self, metric: Metric, rows: Rows, train: list[Indices], sizes: list[int]
    ) -> Predictions:
        # One guess for all splits, since guesses that differ would rank the rows wrongly.
        totals, count = self.totals_of(rows.take(np.unique(np.concatenate(train)))), self.n_classes
        nothing = Output(np.zeros((count, count)), Spread(np.log(totals / totals.sum()), 1.0))
        one_of_each = replace(rows, y=np.arange(count), weights=None)  # as the rows are all alike
        goal = metric.label_goal if metric.reads == "labels" else None
        return decide(goal, nothing, one_of_each, totals).predictions(np.zeros((sum(sizes), count)))

    def repeating(self, earlier: Array, rows: Rows, others: Rows) -> Predictions:
        """The earlier class gets as much of the probability as it deserves on these rows."""
        totals = self.totals_of(others)
        labels = np.where(np.isnan(earlier), totals.argmax(), earlier).astype(np.intp)
        rates = totals / totals.sum()
        hits, by_chance = np.mean(labels == rows.y), rates[labels].mean()
        trust = np.clip((hits - by_chance) / (1 - by_chance), 0.01, 0.99)
        is_label = labels[:, None] == np.arange(self.n_classes)
        return Predictions(labels, trust * is_label + (1 - trust) * rates)
