"""From what a classifier says to probabilities that match how often each class occurs.

Saved models refer to `Calibration` and `Spread` by name.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator

from tuner.engine.arrays import Array, Indices

_DOUBT = 0.002
"""Added to each probability as a share of its class's rate, so that zero has a logarithm."""
_SLOPE_DEVIATION, _BIAS_DEVIATION = 2.0, 3.0
"""Of weak normal priors on the slope's logarithm and each bias, around the model's own word."""


def logits_of(model: BaseEstimator, X: Array, rates: Array) -> Array:
    """Return a classifier's logits for every class, also for those that it never saw.

    A regressor of ratings gives those of a normal curve around its prediction.
    """
    # Stored column by column, since NumPy sums along short rows very slowly otherwise.
    logits = np.full((X.shape[0], len(rates)), np.log(_DOUBT * rates), order="F")
    if hasattr(model, "predict_proba"):
        chances = model.predict_proba(X)
        logits[:, model.classes_] = np.log(chances + _DOUBT * rates[model.classes_])
    elif not hasattr(model, "decision_function"):
        logits = -((np.ravel(model.predict(X))[:, None] - np.arange(len(rates))) ** 2)
    else:
        margins = model.decision_function(X)
        margins = np.c_[-margins, margins] if margins.ndim == 1 else margins
        logits[:, model.classes_] = log_softmax(margins, axis=1)
    return np.asarray(logits - logits.sum(axis=1, keepdims=True) / len(rates))


def class_totals(y: Indices, classes: int, weights: Array | None = None) -> Array:
    """Add up each class's rows or weights. A class with none counts as 1, since it exists."""
    totals = np.bincount(y, weights, classes)
    return np.where(totals > 0, totals, 1.0)


def weights_for(y: Indices, rates: Array, own: Array | None = None) -> Array:
    """Return row weights that give the classes these `rates`, whatever a subsample did to them."""
    weights = (rates / class_totals(y, len(rates), own))[y] * (1 if own is None else own)
    return np.asarray(weights / weights.mean())


@dataclass(frozen=True)
class Spread:
    """Where a model's logits lie on its own training rows.

    In some families, more rows mean larger logits at the same settings. Measured against this,
    those of a fold's model and of the final one are alike, and one calibration serves both.
    """

    centre: Array
    scale: float

    @classmethod
    def of(cls, logits: Array, weights: Array | None = None) -> Self:
        centre = np.average(logits, axis=0, weights=weights)
        scale = np.sqrt(np.average(((logits - centre) ** 2).mean(axis=1), weights=weights))
        return cls(centre, float(scale) if scale > 1e-9 else 1.0)

    @classmethod
    def none(cls, classes: int) -> Self:
        """Return the spread that leaves logits as they are."""
        return cls(np.zeros(classes), 1.0)

    def standardised(self, logits: Array) -> Array:
        return (logits - self.centre) / self.scale


@dataclass(frozen=True)
class Calibration:
    """Temperature scaling with a bias for each class. For two, that is Platt's scaling."""

    slope: float
    bias: Array

    @classmethod
    def none(cls, spread: Spread) -> Self:
        """Return the calibration that gives a model's own probabilities."""
        return cls(spread.scale, spread.centre)

    def probabilities(self, standardised: Array) -> Array:
        return np.asarray(softmax(self.slope * standardised + self.bias, axis=1))

    def fitted(self, standardised: Array, y: Indices, weights: Array) -> "Calibration":
        """Return the calibration near this one that suits rows which the model never saw.

        The biases move only if Akaike's criterion allows: each costs half a nat in noise.
        """
        n_rows, n_classes = standardised.shape
        # Platt's soft targets keep the slope finite when no row is wrong.
        softness = 2 / (n_rows + 2)
        rates = np.bincount(y, weights, n_classes) / weights.sum()
        targets = np.tile(softness * rates, (n_rows, 1))
        targets[np.arange(n_rows), y] += 1 - softness
        deviations = np.r_[_SLOPE_DEVIATION, np.full(n_classes, _BIAS_DEVIATION)]
        hits, totals = weights @ (targets * standardised).sum(axis=1), weights @ targets

        def moved(step: Array) -> Calibration:
            bias = self.bias + (step[1:] if len(step) > 1 else 0)
            return Calibration(self.slope * float(np.exp(step[0])), bias)

        def loss_and_gradient(step: Array) -> tuple[float, Array]:
            at, prior = moved(step), step / deviations[: len(step)]
            logits = at.slope * standardised + at.bias
            largest = logits.max(axis=1)
            odds = np.exp(logits - largest[:, None])
            sums = odds.sum(axis=1)
            loss = weights @ (largest + np.log(sums)) - at.slope * hits - totals @ at.bias
            shares = weights / sums
            by_slope = at.slope * (shares @ np.einsum("ij,ij->i", odds, standardised) - hits)
            gradient = np.r_[by_slope, shares @ odds - totals][: len(step)]
            gradient += prior / deviations[: len(step)]
            return (loss + prior @ prior / 2) / n_rows, gradient / n_rows

        def best(start: Array) -> OptimizeResult:
            bounds = [(-20, 20)] + [(None, None)] * (len(start) - 1)
            options = {"gtol": 1e-2 / n_rows, "ftol": 1e-3 / n_rows, "maxiter": 50}
            return minimize(loss_and_gradient, start, jac=True, bounds=bounds, options=options)

        tempered = best(np.zeros(1))
        shifted = best(np.r_[tempered.x, np.zeros(n_classes)])
        is_worth_it = (tempered.fun - shifted.fun) * n_rows > n_classes - 1
        return moved(shifted.x if is_worth_it else tempered.x)
