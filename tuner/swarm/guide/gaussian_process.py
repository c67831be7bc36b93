"""A small Gaussian process: its kernel, the fit of that kernel, and its posterior.

A score is taken to be the sum of three parts. A quadratic *trend* carries what is learned about
an axis across the whole space. A *smooth* part adds hills and ridges. A *rough* part, of a much
shorter reach, lets a close neighbour of the best still differ from it, as real scores do.

All values are in standard deviations of the results.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from tuner.engine.arrays import Array, Indices, Mask
from tuner.engine.space import INACTIVE

_ROUGH_DECAY = 6.0
"""The rough part fades this many times as fast with distance as the smooth part."""

_BOWL_DEPTH = 14.0
"""How much better the middle of a range is expected to be than its ends, before any result."""
_SLOPES, _CURVES, _INTERACTIONS, _BOWL = 0.75, 0.25, 0.25, 2.0
"""The trend's variance by its terms: most settings help or harm steadily, and few interact."""

# Log-normal priors, each a median and the width of its logarithm, in the order of Kernel's fields.
_LENGTH_PRIOR = 0.33, 1.25  # times the root of the number of axes
_VARIANCE_PRIORS = (1.25, 1.0), (0.02, 1.0), (0.3, 0.7), (0.005, 1.0), (0.1, 1.4)
_LOG_RANGE = 6
"""How far a logarithm may leave its prior's median, so that the covariance stays invertible."""
_ROUGH_FIT = {"maxiter": 20, "ftol": 1e-3}
"""The fit stops early, because so few observations do not determine a kernel more exactly."""


class KernelInputs:
    """Points, with the terms that the kernel needs of each computed once."""

    def __init__(self, points: Array, is_ordered: Mask) -> None:
        self.axes = len(is_ordered)
        self.categories = points[:, ~is_ordered]
        numbers = points[:, is_ordered]
        is_active = numbers != INACTIVE
        self.numbers = np.where(is_active, 2 * numbers - 1, 0)
        """The ordered coordinates, scaled to run from -1 to 1, with 0 for an inactive one."""
        squares = self.numbers**2
        active = np.maximum(is_active.sum(axis=1), 3)
        edginess = (squares * np.abs(self.numbers) - is_active / 4).sum(axis=1)
        # People put a range around where they expect the best value, while uncertainty alone is
        # greatest at its ends. The more axes there are, the likelier that some end is right.
        self.expected: Array = -_BOWL_DEPTH * edginess / active**2
        self.terms = np.column_stack(
            [
                math.sqrt(3 * _SLOPES / self.axes) * self.numbers,
                math.sqrt(5 * _CURVES / self.axes) * (1.5 * squares - 0.5),
                edginess * np.sqrt(_BOWL / active),
            ]
        )


@dataclass(frozen=True)
class Kernel:
    """The hyperparameters of the covariance: length scales, and the variance of each part."""

    weights: Array
    """One over the squared length scale of each axis, the ordered axes first."""
    smooth: float
    rough: float
    trend: float
    noise: float
    estimate_noise: float
    """The extra noise of a result that is estimated from a single fold."""

    def local_covariance(self, a: KernelInputs, b: KernelInputs) -> Array:
        """Return the covariance of the smooth part, which is Matérn-5/2, plus the rough part."""
        ordered = a.numbers.shape[1]
        scale = np.sqrt(5 / 4 * self.weights[:ordered])
        left, right = a.numbers * scale, b.numbers * scale
        squared = (-2 * left) @ right.T
        squared += (left * left).sum(axis=1)[:, None]
        squared += (right * right).sum(axis=1)
        for axis, weight in enumerate(self.weights[ordered:]):
            squared += 5 * weight * (a.categories[:, axis, None] != b.categories[:, axis])
        smooth, rough = self.parts(np.sqrt(np.abs(squared, out=squared)))
        smooth += rough
        return smooth

    def parts(self, r: Array) -> tuple[Array, Array]:
        """Return the smooth and the rough covariance, where r is √5 times the scaled distance."""
        # smooth·(1 + r + r²/3)·exp(-r), in place: this is where a step spends its time.
        smooth = r / 3
        smooth += 1
        smooth *= r
        smooth += 1
        smooth *= np.exp(math.log(self.smooth) - r)
        return smooth, np.exp(math.log(self.rough) - _ROUGH_DECAY * r)

    def fading(self, r: Array, smooth: Array, rough: Array) -> Array:
        """Return minus the derivative by r of the sum of the `parts`, divided by r."""
        return smooth * (1 + r) / (3 + r * (3 + r)) + _ROUGH_DECAY * rough / np.maximum(r, 1e-12)

    def variance(self, inputs: KernelInputs) -> Array:
        alignment = 3 / inputs.axes * (inputs.numbers**2).sum(axis=1)
        trend = (inputs.terms**2).sum(axis=1) + _INTERACTIONS * alignment**2
        trend += inputs.categories.shape[1] / inputs.axes
        return np.asarray(self.smooth + self.rough + self.trend * trend)


def interaction_scale(axes: int) -> float:
    """Return the factor on two points' dot product, whose square is the trend's interactions."""
    return 3 * math.sqrt(_INTERACTIONS) / axes


def trend_covariance(a: KernelInputs, b: KernelInputs) -> Array:
    """Return the covariance between two sets of points under a trend of variance 1."""
    covariance = (interaction_scale(a.axes) * a.numbers) @ b.numbers.T
    covariance *= covariance
    covariance += a.terms @ b.terms.T
    for left, right in zip(a.categories.T, b.categories.T, strict=True):
        covariance += (left[:, None] == right) / a.axes
    return np.asarray(covariance)


def squared_gaps(inputs: KernelInputs) -> Array:
    """Return the squared distances between all pairs of points, with a row for each axis.

    The rows are in the order of a kernel's weights.
    """
    numbers, categories = inputs.numbers.T / 2, inputs.categories.T
    gaps = [
        (numbers[:, :, None] - numbers[:, None, :]) ** 2,
        categories[:, :, None] != categories[:, None, :],
    ]
    return np.concatenate(gaps).reshape(inputs.axes, -1)


@dataclass(frozen=True)
class TrainingSet:
    """The points and the standardised values that a Gaussian process is fitted to."""

    points: Array
    values: Array
    uncertainty: Array
    """How much of each value is estimated: 0 with every fold, and 1 with a single fold."""
    favours_the_middle: float = 1.0
    """From 0 to 1, how far the prior mean is highest in the middle of the ranges. That suits a
    single objective, but one of several objectives is often best at an end."""

    def expected(self, inputs: KernelInputs) -> Array:
        """Return the prior mean at these inputs."""
        return inputs.expected * self.favours_the_middle


@dataclass(frozen=True)
class LinearPrior:
    """A further part of a score: a sum of given functions, each with a normal coefficient."""

    known_terms: Array
    """The functions' values in columns, with a row for each training and each pending point."""
    means: Array
    variances: Array


class Posterior:
    """The posterior of a Gaussian process, given a training set and some pending points.

    A pending point is assumed to score its posterior mean, as in the kriging believer. That leaves
    the mean as it is, and removes the variance around the point.
    """

    def __init__(
        self,
        kernel: Kernel,
        sample: TrainingSet,
        pending: Array,
        is_ordered: Mask,
        prior: LinearPrior | None = None,
    ) -> None:
        self._kernel, self._is_ordered, self._expected = kernel, is_ordered, sample.expected
        inputs = self._inputs = KernelInputs(np.concatenate([sample.points, pending]), is_ordered)
        known = self._known = len(sample.points)
        covariance = kernel.local_covariance(inputs, inputs) + kernel.trend * trend_covariance(
            inputs, inputs
        )
        self._prior, expected = prior, sample.expected(inputs)
        if prior:
            covariance += (prior.known_terms * prior.variances) @ prior.known_terms.T
            expected += prior.known_terms @ prior.means
        uncertainty = np.concatenate([sample.uncertainty, np.zeros(len(pending))])
        noise = np.diag(kernel.noise + kernel.estimate_noise * uncertainty)
        self._whiten = _inverse_cholesky(covariance + noise)
        whiten_known = self._whiten[:known, :known]
        self.alpha: Array = whiten_known.T @ (whiten_known @ (sample.values - expected[:known]))
        """The weight in the posterior mean of the covariance with each training point."""
        self.means: Array = expected + self.alpha @ covariance[:known]
        """The posterior mean at each training point, and then at each pending point."""

    def __call__(self, points: Array) -> tuple[Array, Array, Indices]:
        """Return each point's mean, standard deviation and nearest training point."""
        return self.at(KernelInputs(points, self._is_ordered))

    def at(self, inputs: KernelInputs, terms: Array | None = None) -> tuple[Array, Array, Indices]:
        """Return the same for inputs, which need their `terms` if there is a linear prior."""
        kernel, prior = self._kernel, self._prior
        covariance = kernel.local_covariance(inputs, self._inputs)
        nearest = covariance[:, : self._known].argmax(axis=1)
        covariance += kernel.trend * trend_covariance(inputs, self._inputs)
        mean, variance = self._expected(inputs), kernel.variance(inputs)
        if prior and terms is not None:
            covariance += (terms * prior.variances) @ prior.known_terms.T
            mean += terms @ prior.means
            variance += terms**2 @ prior.variances
        white = covariance @ self._whiten.T
        variance -= np.einsum("ij,ij->i", white, white)
        mean += covariance[:, : self._known] @ self.alpha
        return mean, np.sqrt(np.maximum(variance, 1e-12)), nearest


class NegativeLogPosterior:
    """The loss of a kernel's hyperparameters on a training set, with its gradient.

    Its argument holds the logarithms of the length scales, and then those of the variances.
    """

    def __init__(self, sample: TrainingSet, is_ordered: Mask) -> None:
        inputs = KernelInputs(sample.points, is_ordered)
        self._residuals = sample.values - sample.expected(inputs)
        self._uncertainty = sample.uncertainty
        self._gaps, self._trend = squared_gaps(inputs), trend_covariance(inputs, inputs)
        length = _LENGTH_PRIOR[0] * np.sqrt(inputs.axes), _LENGTH_PRIOR[1]
        medians, self._widths = np.transpose([*[length] * inputs.axes, *_VARIANCE_PRIORS])
        self.prior_logs: Array = np.log(medians)

    def kernel(self, logs: Array) -> Kernel:
        axes = len(self._gaps)
        return Kernel(np.exp(-2 * logs[:axes]), *np.exp(logs[axes:]))

    def __call__(self, logs: Array) -> tuple[float, Array]:
        kernel = self.kernel(logs)
        r = np.sqrt(5 * kernel.weights @ self._gaps).reshape(self._trend.shape)
        smooth, rough = kernel.parts(r)
        trend = kernel.trend * self._trend
        noise = np.diag(kernel.noise + kernel.estimate_noise * self._uncertainty)
        whiten = _inverse_cholesky(smooth + rough + trend + noise)
        inverse = whiten.T @ whiten
        alpha = inverse @ self._residuals
        residual = inverse - np.outer(alpha, alpha)  # twice the derivative by the covariance
        fading = kernel.fading(r, smooth, rough)
        gradient = np.r_[
            5 * kernel.weights * (self._gaps @ (residual * fading).ravel()),
            [np.vdot(residual, part) for part in (smooth, rough, trend)],
            kernel.noise * residual.trace(),
            kernel.estimate_noise * residual.diagonal() @ self._uncertainty,
        ]
        prior = (logs - self.prior_logs) / self._widths
        value = self._residuals @ alpha / 2 - np.log(whiten.diagonal()).sum() + prior @ prior / 2
        return float(value), gradient / 2 + prior / self._widths


def fit_kernel(sample: TrainingSet, is_ordered: Mask) -> Kernel:
    """Return the kernel with the maximum a posteriori hyperparameters."""
    loss = NegativeLogPosterior(sample, is_ordered)
    start = loss.prior_logs
    bounds = np.column_stack([start - _LOG_RANGE, start + _LOG_RANGE])
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=_ROUGH_FIT)
    return loss.kernel(found.x)


def _inverse_cholesky(matrix: Array) -> Array:
    # LAPACK works on columns, and a symmetric matrix's transpose is itself in that order.
    lower = lapack.dpotrf(matrix.T, lower=True)[0]
    inverse: Array = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
    return inverse
