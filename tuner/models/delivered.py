"""The model that a job delivers. Saved files refer to these classes by name, so they stay here."""

import io
import math
import platform
import sys
import warnings
from importlib.metadata import version
from typing import Self

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline

from tuner.engine import checks
from tuner.engine.arrays import Array, Indices, Values
from tuner.errors import InputError
from tuner.models.calibration import Calibration, Spread, class_totals, logits_of, weights_for
from tuner.models.decision import Decision
from tuner.models.features import Preprocessor
from tuner.models.intervals import Intervals
from tuner.models.legacy import WithProbabilities, upgraded_regressor  # noqa: F401
from tuner.models.predictions import Output
from tuner.models.reasons import NO_BACKGROUND, Background, as_frame, background_of, shapley_values
from tuner.models.sampling import subsample
from tuner.models.shortcuts import quick
from tuner.tables.categories import KnownCategories
from tuner.tables.conform import Layout
from tuner.tables.frames import Frame, grid_of
from tuner.utils.forks import notice_unannounced_fork
from tuner.utils.rounding import counted

_ROWS_FOR_A_SPREAD = 2000
"""They measure it within a few percent."""
_LARGEST_LOGARITHM = 200
_LIBRARIES = ("swarm-tuner", "scikit-learn", "lightgbm", "numpy", "scipy", "pandas")


class ModelPipeline(Pipeline):
    """A pipeline whose feature names are those that its last step gets."""

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Values:
        return np.asarray(self[0].get_feature_names_out(input_features), dtype=object)


class _TableModel(BaseEstimator):
    """A pipeline that takes a data frame of the table's raw columns, in any order.

    Attributes
    ----------
    pipeline_ : Pipeline
        The fitted preprocessing and model, on typed columns.
    versions_ : dict
        The versions of Python and the libraries that it was fitted with.
    """

    background_: Background | None = None  # the files of earlier releases lack it

    batch_rows_ = sys.maxsize
    """The most rows that a command or the service should predict at once, to bound the memory."""

    def __init__(self, pipeline: Pipeline, layout: Layout, target: str) -> None:
        self.pipeline = pipeline
        self.layout = layout
        self.target = target

    def fit(self, X: Frame, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        options = {}
        if sample_weight is not None:
            weights = np.asarray(sample_weight, dtype=float)
            options = {"model__sample_weight": weights / weights.mean()}
        typed = self.typed(X)
        self.background_, features = background_of(typed, self.layout), self._features(typed)
        return self.adopt(clone(self.pipeline).fit(features, self._encode(y), **options))

    def adopt(self, fitted: Pipeline) -> Self:
        """Take a pipeline that is fitted already."""
        self.pipeline_ = fitted
        self.feature_names_in_ = np.array(list(self.layout.kinds), dtype=object)
        self.versions_ = {name: version(name) for name in _LIBRARIES}
        self.versions_["python"] = platform.python_version()
        return self

    def typed(self, X: Frame) -> pd.DataFrame:
        """Return the columns as the pipeline takes them, and warn of what was guessed or is new."""
        notice_unannounced_fork()
        table = self.layout.conform(grid_of(X))
        for note in table.notes:
            warnings.warn(note, stacklevel=3)
        return table.frame

    def predict(self, X: Frame) -> Values:
        return self.predict_typed(self.typed(X))

    def predict_typed(self, X: pd.DataFrame) -> Values:
        return self._output(X, "predict")

    def _output(self, X: pd.DataFrame, method: str) -> Values:
        """Call a method of the pipeline, without the pipeline's own cost for each call."""
        if len(self.pipeline_.steps) != 2:
            return np.asarray(getattr(self.pipeline_, method)(X))
        (_, prepare), (_, model) = self.pipeline_.steps
        features = Preprocessor(X).features(prepare)
        return np.asarray(getattr(quick(model), method)(features))

    def _features(self, typed: pd.DataFrame) -> pd.DataFrame:
        return typed

    def explain(
        self, X: Frame, *, label: object = None, background: Frame | None = None
    ) -> pd.DataFrame:
        """Return each column's share of each row's prediction or probability, and `base`.

        A row of the result sums to the prediction. `base` is the mean prediction for typical rows.

        Parameters
        ----------
        X : DataFrame
            The rows to explain.
        label : optional
            The class whose probability is explained. By default it is the positive one of two
            classes, and each row's predicted label among more.
        background : DataFrame, optional
            The rows to take as typical, in place of the training rows.
        """
        typical = self.background_
        if background is not None:
            typical = background_of(self.typed(background), self.layout)
        if typical is None:
            warnings.warn(NO_BACKGROUND, stacklevel=2)
        return as_frame(self.explain_typed(self.typed(X), label, typical), self.layout, X)

    def explain_typed(self, X: pd.DataFrame, label: object, background: Background | None) -> Array:
        """Return the shares of typed rows, with the base as the last column."""
        if label is not None:
            raise InputError("A label to explain is for classes, and this is a regression.")
        return shapley_values(self.predict_typed, X, np.zeros(len(X), int), background, self.layout)

    def _encode(self, y: ArrayLike) -> ArrayLike:
        return y

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        joblib.dump(self, file, compress=1)
        return file.getvalue()


class TableRegressor(RegressorMixin, _TableModel):
    """The model of a regression. It predicts nothing below zero if the target never was.

    If `exposure` names a column, the pipeline predicts a rate, which that column multiplies.
    """

    floor_ = -math.inf
    intervals_: Intervals | None = None
    exposure: str | None = None  # files of earlier releases lack it

    def __init__(
        self, pipeline: Pipeline, layout: Layout, target: str, exposure: str | None = None
    ) -> None:
        super().__init__(pipeline, layout, target)
        self.exposure = exposure

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(upgraded_regressor(state))

    def fit(self, X: Frame, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self.floor_ = floor_of(np.asarray(y, float))
        self.intervals_ = None  # they were another fit's
        if self.exposure:
            exposure = checked_exposure(self.typed(X)[self.exposure])
            y = np.asarray(y, float) / np.where(exposure > 0, exposure, 1)
            sample_weight = exposure * np.asarray(1 if sample_weight is None else sample_weight)
        return super().fit(X, y, sample_weight)

    def predict_typed(self, X: pd.DataFrame) -> Values:
        rates = np.ravel(np.maximum(super().predict_typed(self._features(X)), self.floor_))
        if not self.exposure:
            return rates
        if (exposure := X[self.exposure]).hasnans:  # an empty row keeps its place, and gets a gap
            exposure = exposure[X.notna().any(axis=1)]
        checked_exposure(exposure)
        return np.asarray(rates * X[self.exposure].to_numpy(float))

    def _features(self, typed: pd.DataFrame) -> pd.DataFrame:
        return typed.drop(columns=self.exposure) if self.exposure else typed

    def predict_interval(self, X: Frame, level: float = 0.9) -> Array:
        """Return a low and a high end for each row, which hold that share of the true values."""
        intervals, typed = self.intervals_for(level), self.typed(X)
        return intervals.around(self.predict_typed(typed), typed, level)

    def intervals_for(self, level: float) -> Intervals:
        """Return the model's intervals, or raise `InputError` if none hold this share of rows."""
        if not 0 < checks.finite("interval", level) < 1:
            raise InputError(f"interval must lie between 0 and 1, such as 0.9, not at {level!r}.")
        if self.intervals_ is None:
            raise InputError(
                "Intervals need a verdict's misses, and this model has none. Tune it again."
            )
        if level > self.intervals_.highest_level + 1e-9:
            most = math.floor(1e4 * self.intervals_.highest_level + 1e-6) / 1e4
            raise InputError(f"This model's misses allow an interval of {most:g} at most.")
        return self.intervals_

    def score(self, X: Frame, y: ArrayLike, sample_weight: Array | None = None) -> float:
        """Return R² on the rows that have a target."""
        weights, known = _weights(y, sample_weight), np.where(pd.isna(np.ravel(y)), 0, np.ravel(y))
        return float(r2_score(known, self.predict(X), sample_weight=weights))


class TableClassifier(ClassifierMixin, _TableModel):
    """The model of a classification. Its pipeline sees each class as its index in `classes_`.

    Attributes
    ----------
    threshold_ : float or None
        For two classes, the probability of `positive_class_` from which a row is given that label.
    class_weights_ : dict or None
        For more, a row's label is the class whose probability times its weight is largest.
    cut_points_ : array or None
        For ratings, which are counted from 0, the expected ratings at which the label goes up.
    """

    classes: Values | None = None  # files of version 0.1 lack it

    def __init__(
        self, pipeline: Pipeline, layout: Layout, target: str, classes: Values | None = None
    ) -> None:
        super().__init__(pipeline, layout, target)
        self.classes = classes

    def adopt(self, fitted: Pipeline) -> Self:
        if self.classes is not None:
            self.classes_ = self.classes
        if decision := getattr(fitted[-1], "decision", None):
            labels = self.classes_.tolist()
            self.threshold_ = decision.threshold
            self.positive_class_ = labels[decision.positive] if len(labels) == 2 else None
            self.class_weights_, self.cut_points_ = None, decision.cut_points
            if decision.weights is not None:
                self.class_weights_ = dict(zip(labels, decision.weights.tolist(), strict=True))
        return super().adopt(fitted)

    def predict(self, X: Frame, threshold: float | None = None) -> Values:
        """Predict labels. For two classes, a `threshold` replaces the model's own."""
        if threshold is None:
            return self.predict_typed(self.typed(X))
        return self.labelled(self.typed(X), threshold)[0]

    def codes_of(self, labels: ArrayLike) -> Indices:
        """Return each label's index among the classes, or -1."""
        return label_codes(labels, self.classes_)

    def labelled(self, X: pd.DataFrame, threshold: float | None = None) -> tuple[Values, Array]:
        """Return the labels and the probabilities of typed rows."""
        decision = getattr(self.pipeline_[-1], "decision", None)
        if threshold is not None:
            check_threshold(threshold, len(self.classes_))
            if decision is None:
                raise InputError("A model of version 0.1 has no threshold. Tune it again.")
        chances = self._probabilities(X)
        if decision is None:
            return self.predict_typed(X), chances
        return self.classes_[decision.at(threshold).labels(chances)], chances

    def predict_typed(self, X: pd.DataFrame) -> Values:
        return np.asarray(self.classes_[super().predict_typed(X)])

    def predict_proba(self, X: Frame) -> Array:
        return self._probabilities(self.typed(X))

    def _probabilities(self, X: pd.DataFrame) -> Array:
        return np.ascontiguousarray(self._output(X, "predict_proba"))

    def explain_typed(self, X: pd.DataFrame, label: object, background: Background | None) -> Array:
        if label is None and len(self.classes_) == 2:
            label = getattr(self, "positive_class_", self.classes_[1])
        codes = self.codes_of(self.predict_typed(X) if label is None else [str(label)] * len(X))
        if codes[0] < 0:
            raise InputError(f"There is no class {label!r}, only {self.classes_.tolist()}.")
        return shapley_values(self._probabilities, X, codes, background, self.layout)

    def score(self, X: Frame, y: ArrayLike, sample_weight: Array | None = None) -> float:
        """Return the accuracy on the rows that have a target.

        Labels count however pandas has read them: `02` as 2, or yes as True.
        """
        is_right = self._output(self.typed(X), "predict") == label_codes(y, self.classes_)
        return float(np.average(is_right, weights=_weights(y, sample_weight)))

    def _encode(self, y: ArrayLike) -> ArrayLike:
        self.classes_ = np.unique(np.asarray(y)) if self.classes is None else self.classes
        if ((codes := label_codes(y, self.classes_)) < 0).any():
            raise InputError(f"This model knows only the classes {self.classes_.tolist()}.")
        return codes


def floor_of(y: Values) -> float:
    """Return the least that a regression may predict: zero, if the target is never negative."""
    return 0.0 if np.nanmin(y) >= 0 else -math.inf


def checked_exposure(values: pd.Series) -> Array:
    """Return a column of exposures as an array, and refuse one that is missing or negative."""
    exposure = values.to_numpy(float)
    if gaps := np.isnan(exposure).sum():
        raise InputError(
            f"Every row needs its exposure, and {values.name!r} is empty in {counted(gaps, 'row')}."
        )
    if negative := (exposure < 0).sum():
        raise InputError(
            f"An exposure cannot be negative, and {values.name!r} is in {counted(negative, 'row')}."
        )
    return exposure


def check_threshold(threshold: float, classes: int) -> None:
    """Refuse a threshold unless it lies between 0 and 1 and there are two `classes`."""
    if classes != 2:
        this = f"there are {classes}" if classes else "this is a regression"
        raise InputError(f"A threshold is for two classes, and {this}.")
    checks.between("threshold", threshold, 0, 1)


def _weights(y: ArrayLike, given: Array | None) -> Array:
    """Give no weight to a row without a target, which tuning left out too."""
    return np.where(pd.isna(np.ravel(y)), 0.0, 1.0 if given is None else given)


def label_codes(labels: ArrayLike, classes: Values) -> Indices:
    """Return each label's index among the classes, or -1."""
    codes, distinct = pd.factorize(np.ravel(labels), use_na_sentinel=False)
    known = KnownCategories(list(map(str, classes.tolist())))
    spelled = (known.spelling(str(label)) for label in distinct.tolist())
    return np.array([known.codes.get(label, -1) for label in spelled], dtype=np.intp)[codes]


class Calibrated(ClassifierMixin, BaseEstimator):
    """A classifier of the classes 0, 1, ..., with a `Decision` made on rows that it never saw."""

    def __init__(
        self,
        estimator: BaseEstimator,
        rates: Array,
        standardises: bool,
        decision: Decision | None = None,
    ) -> None:
        self.estimator = estimator
        self.rates = rates
        self.standardises = standardises
        self.decision = decision

    def fit(
        self,
        X: Array,
        y: Indices,
        sample_weight: Array | None = None,
        sampled_from: Array | None = None,
        **options: object,
    ) -> Self:
        """Fit on rows. If they are a sample, `sampled_from` counts each class in the whole."""
        self.classes_ = np.arange(len(self.rates))
        options |= {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator_ = clone(self.estimator).fit(X, y, **options)
        counts = class_totals(y, len(self.rates), sample_weight)
        shift = np.log((counts if sampled_from is None else sampled_from) / counts)
        self.shift_, self.spread_ = shift - shift.mean(), Spread.none(len(self.rates))
        if self.standardises:
            rows = subsample(len(y), y, _ROWS_FOR_A_SPREAD, seed=0)
            logits = self.logits(X[rows]).standardised
            own = None if sample_weight is None else sample_weight[rows]
            self.spread_ = Spread.of(logits, weights_for(y[rows], self.rates, own))
        return self

    def logits(self, X: Values) -> Output:
        logits = logits_of(quick(self.estimator_), X, self.rates) + self.shift_
        return Output(self.spread_.standardised(logits), self.spread_)

    def predict(self, X: Array) -> Values:
        return self._decision().predictions(self.logits(X).standardised).values

    def predict_proba(self, X: Array) -> Array:
        return self._decision().calibration.probabilities(self.logits(X).standardised)

    def _decision(self) -> Decision:
        return self.decision or Decision.plain(Calibration.none(self.spread_))


class Transformed(RegressorMixin, BaseEstimator):
    """A regressor that may fit a logarithm, and whose predictions are floored and then rescaled.

    With a `log_offset`, the estimator is fitted on the logarithm of the target plus that.
    """

    log_offset: float | None = None  # files of earlier releases lack these
    slope, intercept = 1.0, 0.0

    def __init__(
        self,
        estimator: BaseEstimator,
        floor: float,
        log_offset: float | None = None,
        slope: float = 1.0,
        intercept: float = 0.0,
    ) -> None:
        self.estimator = estimator
        self.floor = floor
        self.log_offset = log_offset
        self.slope = slope
        self.intercept = intercept

    def fit(self, X: Values, y: Array, **options: object) -> Self:
        if isinstance(held := options.get("validation"), tuple):
            options["validation"] = held[0], self._target(held[1]), held[2]
        self.estimator_ = clone(self.estimator).fit(X, self._target(y), **options)
        return self

    def _target(self, y: Array) -> Array:
        return y if self.log_offset is None else np.log(np.asarray(y) + self.log_offset)

    def predict(self, X: Values) -> Array:
        amounts = np.asarray(quick(self.estimator_).predict(X), dtype=float)
        if self.log_offset is not None:
            amounts = np.exp(amounts.clip(max=_LARGEST_LOGARITHM)) - self.log_offset
        return np.asarray(self.slope * np.maximum(amounts, self.floor) + self.intercept)


Floored = Transformed
"""Its name in the files of earlier releases."""
