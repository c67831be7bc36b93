"""A small Gaussian process: the fit of its kernel, and its posterior."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from tuner.engine.arrays import Array, Indices, Mask
from tuner.swarm.guide.kernel import Kernel, KernelInputs, squared_gaps, trend_covariance

# Log-normal priors, each a median and the width of its logarithm, in the order of Kernel's fields.
_LENGTH_PRIOR = 0.33, 1.25  # times the root of the number of axes
_VARIANCE_PRIORS = (1.25, 1.0), (0.02, 1.0), (0.3, 0.7), (0.005, 1.0), (0.1, 1.4)
_LOG_RANGE = 6
"""How far a logarithm may leave its prior's median, so that the covariance stays invertible."""
_ROUGH_FIT = {"maxiter": 20, "ftol": 1e-3}
"""The fit stops early, because so few observations do not determine a kernel more exactly."""


@dataclass(frozen=True)
class TrainingSet:
    """The points and the standardised values that a Gaussian process is fitted to."""

    points: Array
    values: Array
    uncertainty: Array
    """How much of each value is estimated: 0 with every fold, and 1 with a single fold."""
    favours_the_middle: bool = True
    """Whether the prior mean is highest in the middle of the ranges. That suits a single objective,
    but one of several objectives is often best at an end."""

    def expected(self, inputs: KernelInputs) -> Array:
        """Return the prior mean at these inputs."""
        return inputs.expected * self.favours_the_middle


class Posterior:
    """The posterior of a Gaussian process, given a training set and some pending points.

    A pending point is assumed to score its posterior mean, as in the kriging believer. That leaves
    the mean as it is, and removes the variance around the point.
    """

    def __init__(
        self, kernel: Kernel, sample: TrainingSet, pending: Array, is_ordered: Mask
    ) -> None:
        self._kernel, self._is_ordered, self._expected = kernel, is_ordered, sample.expected
        inputs = self._inputs = KernelInputs(np.concatenate([sample.points, pending]), is_ordered)
        known = self._known = len(sample.points)
        covariance = kernel.local_covariance(inputs, inputs) + kernel.trend * trend_covariance(
            inputs, inputs
        )
        uncertainty = np.concatenate([sample.uncertainty, np.zeros(len(pending))])
        noise = np.diag(kernel.noise + kernel.estimate_noise * uncertainty)
        self._whiten = _inverse_cholesky(covariance + noise)
        whiten_known = self._whiten[:known, :known]
        expected = sample.expected(inputs)
        self._alpha = whiten_known.T @ (whiten_known @ (sample.values - expected[:known]))
        self.means: Array = expected + self._alpha @ covariance[:known]
        """The posterior mean at each training point, and then at each pending point."""

    def __call__(self, points: Array) -> tuple[Array, Array, Indices]:
        """Return each point's mean, standard deviation and nearest training point."""
        kernel, inputs = self._kernel, KernelInputs(points, self._is_ordered)
        covariance = kernel.local_covariance(inputs, self._inputs)
        nearest = covariance[:, : self._known].argmax(axis=1)
        covariance += kernel.trend * trend_covariance(inputs, self._inputs)
        white = covariance @ self._whiten.T
        variance = kernel.variance(inputs) - np.einsum("ij,ij->i", white, white)
        mean = self._expected(inputs) + covariance[:, : self._known] @ self._alpha
        return mean, np.sqrt(np.maximum(variance, 1e-12)), nearest


class NegativeLogPosterior:
    """The loss of a kernel's hyperparameters on a training set, with its gradient.

    Its argument holds the logarithms of the length scales, and then those of the variances.
    """

    def __init__(self, sample: TrainingSet, is_ordered: Mask) -> None:
        inputs = KernelInputs(sample.points, is_ordered)
        self._residuals, self._uncertainty = (
            sample.values - sample.expected(inputs),
            sample.uncertainty,
        )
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
