"""The losses by which a regression's models are fitted, blended and rescaled."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tuner.engine.arrays import Array

_MOST_ROWS_FOR_A_LINE = 5000


class Line(NamedTuple):
    """The calibration of amounts: a straight line, which never falls."""

    slope: float = 1.0
    intercept: float = 0.0

    def at(self, amounts: Array) -> Array:
        return self.slope * amounts + self.intercept

    def after(self, first: "Line") -> "Line":
        """Return the one line that does what the `first` and then this one do."""
        return Line(self.slope * first.slope, self.slope * first.intercept + self.intercept)


@dataclass(frozen=True)
class Loss:
    """How much a wrong amount matters, which decides whether to predict a mean or a quantile."""

    name: Literal["squared", "absolute", "pinball", "deviance", "squared_log", "relative"]
    parameter: float = 0.5
    """The quantile of the pinball loss, or the power of the Tweedie deviance."""

    @property
    def is_for_a_quantile(self) -> bool:
        return self.name in ("absolute", "pinball", "relative")

    @property
    def needs_line(self) -> bool:
        """Whether a model of the mean would be far off, unless a `Line` moved its predictions."""
        return self.name in ("pinball", "relative")

    def log_offset(self, y: Array) -> float | None:
        """If models should fit a logarithm, return what to add to the target before taking it."""
        if self.name == "squared_log":
            return 1.0
        return 0.0 if self.name == "relative" and y.min() > 0 else None

    def mean(self, y: Array, predicted: Array, weights: Array | None) -> Array:
        """Return the mean loss of each row of predictions, on a scale that cannot overflow."""
        return np.asarray(np.average(self._of_each(y, predicted), axis=-1, weights=weights))

    def _of_each(self, y: Array, predicted: Array) -> Array:
        if self.name == "squared_log":
            return np.asarray((np.log1p(y) - np.log1p(predicted.clip(y.min()))) ** 2)
        if self.name == "deviance":
            unit = y.mean() or 1
            return _tweedie_deviance(y / unit, (predicted / unit).clip(1e-12), self.parameter)
        errors = (y - predicted) / (np.abs(y) if self.name == "relative" else y.std() or 1)
        if self.name == "squared":
            return np.square(errors)
        return np.maximum(self.parameter * errors, (self.parameter - 1) * errors)

    def best_constant(self, y: Array, weights: Array) -> float:
        """Return the one prediction for all these rows that has the least loss."""
        if self.name == "squared_log":
            return float(np.expm1(np.average(np.log1p(y), weights=weights)))
        if not self.is_for_a_quantile:
            return float(np.average(y, weights=weights))
        order = np.argsort(y)
        shares = (weights / np.abs(y) if self.name == "relative" else weights)[order].cumsum()
        return float(y[order][np.searchsorted(shares, self.parameter * shares[-1])])

    def best_line(self, y: Array, predicted: Array, weights: Array, has_intercept: bool) -> Line:
        """Return the line that gives these predictions the least loss."""
        from scipy.optimize import minimize_scalar  # the command line starts without SciPy

        step = 1 + len(y) // _MOST_ROWS_FOR_A_LINE
        y, predicted, weights = y[::step], predicted[::step], weights[::step]
        by_size = weights / np.abs(y) if self.name == "relative" else weights

        def with_slope(slope: float) -> Line:
            rest, pinball = y - slope * predicted, Loss("pinball", self.parameter)
            return Line(slope, pinball.best_constant(rest, by_size) if has_intercept else 0.0)

        def loss(slope: float) -> float:
            return float(self.mean(y, with_slope(slope).at(predicted), weights))

        return with_slope(float(minimize_scalar(loss, bounds=(0, 20), options={"xatol": 1e-3}).x))


SQUARED, ABSOLUTE = Loss("squared"), Loss("absolute")


def _tweedie_deviance(y: Array, mean: Array, power: float) -> Array:
    """Return half of each row's deviance. Unlike scikit-learn's, it takes many means at once."""
    if power == 1:
        return np.asarray(y * np.log(np.where(y > 0, y, 1) / mean) - y + mean)
    if power == 2:
        return np.asarray(np.log(mean / y) + y / mean - 1)
    one, two = 1 - power, 2 - power
    return np.asarray(y**two / (one * two) - y * mean**one / one + mean**two / two)
