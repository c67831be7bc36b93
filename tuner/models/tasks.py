"""All that differs between predicting amounts and predicting classes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from tuner.engine.arrays import Array, Indices, Split, Values
from tuner.models.calibration import Calibration, Spread, class_totals, weights_for
from tuner.models.decision import Decision, Evidence, Rule, decide, maximising, rare_classes
from tuner.models.delivered import Calibrated, Transformed
from tuner.models.families.family import Family, TaskName
from tuner.models.label_goals import f_score
from tuner.models.losses import Line
from tuner.models.metrics import Metric
from tuner.models.predictions import Output, Predictions
from tuner.models.rows import Rows
from tuner.models.sampling import subsample

FitOptions = dict[str, object]

_ROWS_FOR_A_DUMMY = 5000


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
    def output(self, model: BaseEstimator, X: Values, rows: Rows) -> Output:
        """Apply a fitted last step to `X`, which are these rows once they are preprocessed."""

    @abstractmethod
    def fold_predictions(
        self, metric: Metric, output: Output, rows: Rows
    ) -> tuple[Predictions, float | None]:
        """Return the predictions on which a fold is scored, and any smoother merit to search by."""

    @abstractmethod
    def compact(self, output: Output) -> Output:
        """Return the same output on a scale for which 32 bits are enough."""

    @abstractmethod
    def calibration(self, metric: Metric, output: Output, rows: Rows) -> Calibration | Line | None:
        """Calibrate a model on rows that it never saw, if it needs that."""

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
    def dummy(self, metric: Metric, rows: Rows, splits: list[Split]) -> Predictions:
        """Predict each split's scored rows from its training rows, while ignoring every column."""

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
        names = ["r2", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
        if rows.exposure is None or self.floor < 0:
            return names
        return ["tweedie:1.5" if (rows.y % 1).any() else "poisson", *names]

    def wrap(
        self, estimator: BaseEstimator, family: Family, metric: Metric, rows: Rows
    ) -> tuple[BaseEstimator, FitOptions]:
        y, floor = rows.per_exposure.y, -math.inf
        if metric.needs_positive:  # the floor lies below every target but zero
            floor = float(
                y.min() if y.min() < 0 else y.min(where=y > 0, initial=y.max() or 1) / 100
            )
        if not (metric.needs_positive or metric.loss.needs_line):
            return estimator, {}
        takes_logs = getattr(estimator, "has_log_link", False) or not family.centres_target
        return Transformed(estimator, floor, None if takes_logs else metric.loss.log_offset(y)), {}

    def output(self, model: BaseEstimator, X: Values, rows: Rows) -> Output:
        return Output.of_amounts(rows.times_exposure(np.ravel(model.predict(X))))

    def fold_predictions(
        self, metric: Metric, output: Output, rows: Rows
    ) -> tuple[Predictions, None]:
        """Where a line calibrates the output, the fold's own rows give its two numbers."""
        line = self.calibration(metric, output, rows) or Line()
        return Predictions(line.at(output.values)), None

    def compact(self, output: Output) -> Output:
        amounts = output.values
        spread = Spread(amounts.mean(keepdims=True), float(amounts.std()) or 1.0)
        return Output(spread.standardised(amounts), spread)

    def calibration(self, metric: Metric, output: Output, rows: Rows) -> Line | None:
        if not metric.loss.needs_line:
            return None
        has_intercept = rows.exposure is None  # it would not be in proportion to the exposure
        return metric.loss.best_line(rows.y, output.values, rows.weights_or_ones, has_intercept)

    def outcomes(self, blendable: Array, rows: Rows) -> Array:
        return blendable

    def loss(self, metric: Metric, rows: Rows) -> Callable[[Array], Array]:
        return lambda amounts: metric.loss.mean(rows.y, amounts, rows.weights)

    def predictions(
        self, metric: Metric, outputs: list[Output], known: tuple[Output, Rows] | None, train: Rows
    ) -> list[Predictions]:
        line = (known and self.calibration(metric, *known)) or Line()
        return [Predictions(line.at(output.values).clip(self.floor)) for output in outputs]

    def dummy(self, metric: Metric, rows: Rows, splits: list[Split]) -> Predictions:
        parts = []
        for train, test in splits:
            known = rows.take(train).per_exposure
            rate = metric.loss.best_constant(known.y, known.weights_or_ones)
            rates = np.full(len(test), rate)
            if math.isinf(metric.best):  # the user's own may be a correlation, which needs a spread
                rates += 1e-9 * (rate or 1) * np.random.default_rng(0).random(len(test))
            parts.append(rows.take(test).times_exposure(rates))
        return Predictions(np.concatenate(parts))

    def repeating(self, earlier: Array, rows: Rows, others: Rows) -> Predictions:
        usual = others.per_exposure.y.mean()
        return Predictions(rows.times_exposure(np.where(np.isnan(earlier), usual, earlier)))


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
        # Accuracy would reward a model for ignoring a rare class.
        if len(rare_classes(np.bincount(rows.y), rows.y)):
            names.insert(0, "roc_auc" if self.n_classes == 2 else "balanced_accuracy")
        return list(dict.fromkeys(names))

    def wrap(
        self, estimator: BaseEstimator, family: Family, metric: Metric, rows: Rows
    ) -> tuple[BaseEstimator, FitOptions]:
        totals = self.totals_of(rows)
        model = Calibrated(estimator, totals / totals.sum(), family.logits_grow)
        return model, {"sampled_from": totals}

    def output(self, model: Calibrated, X: Values, rows: Rows) -> Output:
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
            rule = metric.rule if metric.reads == "labels" else None
            decision = decide(rule, output, rows, totals, trusts_labels=False)
        predictions = decision.predictions(output.standardised)
        if metric.reads != "labels" or predictions.probabilities is None:
            return predictions, None
        losses = self._losses(self.outcomes(predictions.probabilities, rows))
        return predictions, -float(np.average(losses, weights=rows.weights))

    def compact(self, output: Output) -> Output:
        return output

    def calibration(self, metric: Metric, output: Output, rows: Rows) -> Calibration:
        return decide(None, output, rows, self.totals).calibration

    def outcomes(self, blendable: Array, rows: Rows) -> Array:
        """These are the probabilities of the rows' true classes."""
        return np.asarray(blendable[np.arange(len(rows)), rows.y].clip(1e-12))

    def loss(self, metric: Metric, rows: Rows) -> Callable[[Array], Array]:
        shares = weights_for(rows.y, self.totals / self.totals.sum(), rows.weights) / len(rows)
        return lambda outcomes: self._losses(outcomes) @ shares

    def _losses(self, outcomes: Array) -> Array:
        return np.asarray(-np.log(outcomes))

    def decision(self, metric: Metric, output: Output, rows: Rows, totals: Array) -> Decision:
        """Calibrate on rows that the models never saw, and choose how rows get their labels.

        The rule serves the metric if that counts labels, and else it finds any rare classes.
        """
        rule: Rule | None = metric.rule
        if metric.reads != "labels":
            rare = rare_classes(totals, rows.y).tolist()
            rule = maximising(f_score, classes=rare) if rare else None
        return decide(rule, output, rows, totals).at(self.threshold)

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

    def dummy(self, metric: Metric, rows: Rows, splits: list[Split]) -> Predictions:
        # One guess for all splits, since guesses that differ would rank the rows wrongly.
        known = rows.take(np.unique(np.concatenate([train for train, _ in splits])))
        totals, count = self.totals_of(known), sum(len(test) for _, test in splits)
        decision = Decision.plain(Calibration(1.0, np.log(totals)))
        if metric.reads == "labels":
            known = known.take(subsample(len(known), None, _ROWS_FOR_A_DUMMY, seed=0))
            chances = np.broadcast_to(totals / totals.sum(), (len(known), self.n_classes))
            evidence = Evidence(chances, known, known.weights_or_ones, totals, trusts_labels=False)
            decision = metric.rule(decision, evidence)
        return decision.predictions(np.zeros((count, self.n_classes)))

    def repeating(self, earlier: Array, rows: Rows, others: Rows) -> Predictions:
        """The earlier class gets as much of the probability as it deserves on these rows."""
        totals = self.totals_of(others)
        labels = np.where(np.isnan(earlier), totals.argmax(), earlier).astype(np.intp)
        rates = totals / totals.sum()
        hits, by_chance = np.mean(labels == rows.y), rates[labels].mean()
        trust = np.clip((hits - by_chance) / (1 - by_chance), 0.01, 0.99)
        is_label = labels[:, None] == np.arange(self.n_classes)
        return Predictions(labels, trust * is_label + (1 - trust) * rates)


@dataclass(frozen=True)
class Rating(Classification):
    """The task of predicting classes that have an order, where a near miss is a small one."""

    def outcomes(self, blendable: Array, rows: Rows) -> Array:
        """These are the errors of the expected ratings."""
        return np.asarray(blendable @ np.arange(self.n_classes) - rows.y)

    def _losses(self, outcomes: Array) -> Array:
        return np.square(outcomes)
