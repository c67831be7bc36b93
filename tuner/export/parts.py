"""The parts of a script's model. A script's helpers get a copy of those that it uses."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils.metaestimators import available_if
from threadpoolctl import threadpool_limits

from tuner.engine.arrays import Array, Values
from tuner.models.calibration import Calibration, Spread, class_totals, logits_of, weights_for
from tuner.models.delivered import _LARGEST_LOGARITHM, _ROWS_FOR_A_SPREAD
from tuner.models.encoders import Encoder
from tuner.models.network import by_batches, centred
from tuner.models.preprocessing import date_parts, stacked
from tuner.models.sampling import subsample
from tuner.tables.export import to_csv


def seed_of(estimator: BaseEstimator) -> dict[str, int]:
    """Return the outermost `random_state` among an estimator's parameters, if it has any."""
    params = estimator.get_params()
    names = sorted((name for name in params if name.endswith("random_state")), key=len)
    return {name: params[name] for name in names[:1]}


@dataclass
class Member:
    """An estimator, with its weight in the blend and the names of the encoders that feed it.

    With `seeds`, a copy is fitted with each as its `random_state`, and the copies are averaged.
    """

    estimator: BaseEstimator
    weight: float
    encoders: list[str]
    seeds: Sequence[int] = ()

    def fit(self, X: Values, y: Values, weights: Array | None) -> None:
        self.copies_ = [deepcopy(self.estimator) for _ in range(len(self.seeds) or 1)]
        for each, seed in zip(self.copies_, self.seeds, strict=False):
            each.set_params(**dict.fromkeys(seed_of(each), seed))
        for each in self.copies_:
            each.fit(X, y, **({} if weights is None else {"sample_weight": weights}))

    def predict(self, X: Values) -> Array:
        return np.asarray(np.mean([np.ravel(each.predict(X)) for each in self.copies_], 0, float))


@dataclass(kw_only=True)
class CalibratedMember(Member):
    """A member that predicts each class's probability, calibrated on rows that it never saw."""

    calibration: Calibration

    def fit(self, X: Values, y: Values, weights: Array | None) -> None:
        super().fit(X, y, weights)
        totals = class_totals(y, len(self.calibration.bias), weights)
        self.rates_ = totals / totals.sum()

    def predict(self, X: Values) -> Array:
        return np.asarray(np.mean(list(map(self.calibration.probabilities, self._logits(X))), 0))

    def _logits(self, X: Values) -> list[Array]:
        return [logits_of(each, X, self.rates_) for each in self.copies_]


class RescaledMember(CalibratedMember):
    """A calibrated member whose logits grow with the number of rows, and so are standardised."""

    def fit(self, X: Values, y: Values, weights: Array | None) -> None:
        super().fit(X, y, weights)
        rows = subsample(len(y), y, _ROWS_FOR_A_SPREAD, seed=0)
        shares = weights_for(y[rows], self.rates_, None if weights is None else weights[rows])
        self.spreads_ = [Spread.of(logits, shares) for logits in super()._logits(X[rows])]

    def _logits(self, X: Values) -> list[Array]:
        return list(map(Spread.standardised, self.spreads_, super()._logits(X)))


class UncalibratedMember(Member):
    """A member that predicts a class, followed by each class's probability."""

    def predict(self, X: Values) -> Array:
        return np.column_stack([self.copies_[0].predict(X), self.copies_[0].predict_proba(X)])


class Blend:
    """The weighted mean of the members' predictions. Each encoder is fitted once, for them all."""

    def __init__(self, encoders: Mapping[str, BaseEstimator], members: list[Member]) -> None:
        self.encoders, self.members = deepcopy(encoders), deepcopy(members)

    def fit(self, X: pd.DataFrame, y: Values, weights: Array | None = None) -> Self:
        # Threads change how sums are rounded, and a network then learns other weights.
        with threadpool_limits(1, "blas"):
            columns = {name: each.fit_transform(X, y) for name, each in self.encoders.items()}
            for member in self.members:
                member.fit(stacked([columns[name] for name in member.encoders]), y, weights)
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        columns = {name: each.transform(X) for name, each in self.encoders.items()}
        outputs = [m.predict(stacked([columns[name] for name in m.encoders])) for m in self.members]
        return np.asarray(np.average(outputs, 0, [member.weight for member in self.members]))


@dataclass
class Numbers(Encoder):
    """Takes these columns of numbers as they are."""

    columns: list[str]

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        return self

    def transform(self, X: pd.DataFrame) -> Array:
        return X[self.columns].to_numpy(float)


@dataclass
class NumbersAndDates(Numbers):
    """Takes the columns of numbers, followed by the parts of each date."""

    dates: list[str]

    def transform(self, X: pd.DataFrame) -> Array:
        return np.hstack([super().transform(X), date_parts(X[self.dates])])


@dataclass
class Standardised(BaseEstimator):
    """A regressor that is fitted on the standardised target."""

    estimator: BaseEstimator
    with_mean: bool = True

    def fit(self, X: Values, y: Array, **options: object) -> Self:
        self.centre_, self.scale_ = float(y.mean() * self.with_mean), float(y.std() or 1)
        self.estimator.fit(X, (y - self.centre_) / self.scale_, **options)
        return self

    def predict(self, X: Values) -> Array:
        amounts: Array = np.asarray(self.estimator.predict(X), float)
        return amounts * self.scale_ + self.centre_


@dataclass
class OnLogarithm(BaseEstimator):
    """A regressor that is fitted on the logarithm of the target plus an offset."""

    estimator: BaseEstimator
    offset: float

    def fit(self, X: Values, y: Array, **options: object) -> Self:
        self.estimator.fit(X, np.log(y + self.offset), **options)
        return self

    def predict(self, X: Values) -> Array:
        logarithms = np.asarray(self.estimator.predict(X), float).clip(max=_LARGEST_LOGARITHM)
        return np.asarray(np.exp(logarithms) - self.offset)


@dataclass
class Rescaled(BaseEstimator):
    """A regressor whose predictions are raised to a floor, and then multiplied and shifted."""

    estimator: BaseEstimator
    floor: float = -np.inf
    slope: float = 1.0
    intercept: float = 0.0

    def fit(self, X: Values, y: Array, **options: object) -> Self:
        self.estimator.fit(X, y, **options)
        return self

    def predict(self, X: Values) -> Array:
        amounts = np.asarray(self.estimator.predict(X), float).clip(self.floor)
        return np.asarray(self.slope * amounts + self.intercept)


@dataclass
class Network(BaseEstimator):
    """A perceptron that is trained for a number of rounds."""

    estimator: BaseEstimator
    rounds: int
    training: Callable[..., Iterator[BaseEstimator]] = by_batches

    def fit(self, X: Values, y: Values, sample_weight: Array | None = None) -> Self:
        rows = X, y if is_classifier(self.estimator) else y.astype("float32"), sample_weight
        stages = self.training(clone(self.estimator), rows)
        self.fitted_ = centred(next(islice(stages, self.rounds - 1, None)), rows)
        return self

    def predict(self, X: Values) -> Values:
        return np.asarray(self.fitted_.predict(X))


class ClassifierNetwork(Network):
    """A network that gives each class's probability."""

    @property
    def classes_(self) -> Values:
        return np.asarray(self.fitted_.classes_)

    def predict_proba(self, X: Values) -> Array:
        return np.asarray(self.fitted_.predict_proba(X), float)


@dataclass
class WholeCodes(BaseEstimator):
    """A CatBoost model, which takes categories as whole numbers and so a missing one as -1."""

    estimator: BaseEstimator

    def fit(self, X: Values, y: Values, **options: object) -> Self:
        self.classes_ = self.estimator.fit(self._frame(X), y, **options).classes_
        return self

    def predict(self, X: Values) -> Values:
        return np.asarray(self.estimator.predict(self._frame(X)))

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Values) -> Array:
        return np.asarray(self.estimator.predict_proba(self._frame(X)))

    def _frame(self, X: Values) -> pd.DataFrame:
        codes = self.estimator.get_param("cat_features")
        return pd.DataFrame(X).fillna(dict.fromkeys(codes, -1)).astype(dict.fromkeys(codes, int))


def checked(exposure: pd.Series) -> Array:
    if not (exposure >= 0).all():
        raise ValueError(f"The exposure {exposure.name!r} must not be missing or negative.")
    return exposure.to_numpy(float)


def is_replaceable(path: Path | None) -> bool:
    """Return whether predictions may be written there: over nothing but earlier predictions."""
    if path is None or not path.is_file():
        return True
    with path.open("rb") as file:
        header = rb'(prediction)?\s*$|prediction,"?(probability_|prediction_low)'
        return bool(re.match(header, file.readline()))


def write_predictions(predictions: pd.DataFrame, path: Path | None) -> None:
    """Write CSV to a file, or else to the standard output."""
    content = to_csv(predictions.columns, predictions.itertuples(index=False)).encode()
    (path.write_bytes if path else sys.stdout.buffer.write)(content)


def warn_of_new_categories(X: pd.DataFrame, known: Mapping[str, set[str]]) -> None:
    for name, categories in known.items():
        if new := sorted(set(X[name].dropna()) - categories):
            message = f"Column {name!r} has categories that the model never saw: {new[:5]}"
            warnings.warn(message, stacklevel=2)


def save(model: Blend, path: Path) -> None:
    """Save the model whole or not at all, so that a run which predicts never finds half of it."""
    partial = path.with_suffix(f".{os.getpid()}.partial")
    joblib.dump(model, partial)
    partial.replace(path)
