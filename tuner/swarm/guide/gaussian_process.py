"""A small Gaussian process: fitting its kernel, and its forecasts."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from tuner.engine.arrays import Array, Indices, Mask
from tuner.swarm.guide.kernel import Kernel, Sites, squared_gaps, trend_covariance

# Log-normal priors, each a median and the width of its logarithm, in the order of Kernel's fields.
_LENGTH_PRIOR = 0.33, 1.25  # times the root of the number of axes
_VARIANCE_PRIORS = (1.25, 1.0), (0.02, 1.0), (0.3, 0.7), (0.005, 1.0), (0.1, 1.4)
_LOG_RANGE = 6
"""How far a logarithm may leave its prior's median, so that the covariance stays invertible."""
_ROUGH_FIT = {"maxiter": 20, "ftol": 1e-3}
"""So few results do not pin a kernel down more exactly."""


@dataclass(frozen=True)
class Sample:
    points: Array
    values: Array
    unseen: Array
    """For each value, how much of it is guessed: 0 with every fold, 1 with one alone."""
    favours_the_middle: bool = True
    """A best mostly lies inside the ranges. One of several objectives is often best at an end."""

    def expected(self, sites: Sites) -> Array:
        """Before any result."""
        return sites.expected * self.favours_the_middle


class Posterior:
    """What the process expects anywhere, given a sample and some points whose values are due.

    A pending point is believed to get its forecast: the mean stays, and the doubt around it goes.
    """

    def __init__(self, kernel: Kernel, sample: Sample, pending: Array, is_ordered: Mask) -> None:
        self._kernel, self._is_ordered, self._expected = kernel, is_ordered, sample.expected
        sites = self._sites = Sites(np.concatenate([sample.points, pending]), is_ordered)
        known = self._known = len(sample.points)
        covariance = kernel.nearness(sites, sites) + kernel.trend * trend_covariance(sites, sites)
        unseen = np.concatenate([sample.unseen, np.zeros(len(pending))])
        noise = np.diag(kernel.noise + kernel.unseen_noise * unseen)
        self._whiten = _inverse_cholesky(covariance + noise)
        whiten_known = self._whiten[:known, :known]
        expected = sample.expected(sites)
        self._alpha = whiten_known.T @ (whiten_known @ (sample.values - expected[:known]))
        self.means: Array = expected + self._alpha @ covariance[:known]
        """At the sample's points, without their noise, and then at the pending ones."""

    def __call__(self, points: Array) -> tuple[Array, Array, Indices]:
        """At each point: the mean, the standard deviation, and the nearest point of the sample."""
        kernel, sites = self._kernel, Sites(points, self._is_ordered)
        covariance = kernel.nearness(sites, self._sites)
        nearest = covariance[:, : self._known].argmax(axis=1)
        covariance += kernel.trend * trend_covariance(sites, self._sites)
        white = covariance @ self._whiten.T
        variance = kernel.variance(sites) - np.einsum("ij,ij->i", white, white)
        mean = self._expected(sites) + covariance[:, : self._known] @ self._alpha
        return mean, np.sqrt(np.maximum(variance, 1e-12)), nearest


class NegativeLogPosterior:
    """Minus the log of a kernel's probability given a sample, and its gradient.

    Both are by the logarithms of the length scales and then of the variances.
    """

    def __init__(self, sample: Sample, is_ordered: Mask) -> None:
        sites = Sites(sample.points, is_ordered)
        self._surprises, self._unseen = sample.values - sample.expected(sites), sample.unseen
        self._gaps, self._trend = squared_gaps(sites), trend_covariance(sites, sites)
        length = _LENGTH_PRIOR[0] * np.sqrt(sites.axes), _LENGTH_PRIOR[1]
        medians, self._widths = np.transpose([*[length] * sites.axes, *_VARIANCE_PRIORS])
        self.prior_logs: Array = np.log(medians)

    def kernel(self, logs: Array) -> Kernel:
        axes = len(self._gaps)
        return Kernel(np.exp(-2 * logs[:axes]), *np.exp(logs[axes:]))

    def __call__(self, logs: Array) -> tuple[float, Array]:
        kernel = self.kernel(logs)
        r = np.sqrt(5 * kernel.weights @ self._gaps).reshape(self._trend.shape)
        smooth, rough = kernel.parts(r)
        trend = kernel.trend * self._trend
        noise = np.diag(kernel.noise + kernel.unseen_noise * self._unseen)
        whiten = _inverse_cholesky(smooth + rough + trend + noise)
        inverse = whiten.T @ whiten
        alpha = inverse @ self._surprises
        residual = inverse - np.outer(alpha, alpha)  # twice the derivative by the covariance
        fading = kernel.fading(r, smooth, rough)
        gradient = np.r_[
            5 * kernel.weights * (self._gaps @ (residual * fading).ravel()),
            [np.vdot(residual, part) for part in (smooth, rough, trend)],
            kernel.noise * residual.trace(),
            kernel.unseen_noise * residual.diagonal() @ self._unseen,
        ]
        prior = (logs - self.prior_logs) / self._widths
        value = self._surprises @ alpha / 2 - np.log(whiten.diagonal()).sum() + prior @ prior / 2
        return float(value), gradient / 2 + prior / self._widths


def fit_kernel(sample: Sample, is_ordered: Mask) -> Kernel:
    """The most probable kernel."""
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
