"""A small Gaussian process with a Matérn-5/2 kernel and one length scale for each axis."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.optimize import minimize

from tuner.engine.dimensions import Array
from tuner.engine.space import INACTIVE

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Sample:
    points: Array
    values: Array
    unseen: Array
    """For each value, how much of it is guessed: 0 with every fold, 1 with the first alone."""


@dataclass(frozen=True)
class Kernel:
    is_ordered: Mask
    weights: Array
    """One over the squared length scale of each axis."""
    variance: float
    noise: float
    unseen_noise: float

    def __call__(self, a: Array, b: Array) -> Array:
        ordered, scale = self.is_ordered, np.sqrt(5 * self.weights[self.is_ordered])
        left, right = _numeric(a[:, ordered]) * scale, _numeric(b[:, ordered]) * scale
        squared = (-2 * left) @ right.T
        squared += (left * left).sum(axis=1)[:, None]
        squared += (right * right).sum(axis=1)
        for axis in np.flatnonzero(~ordered):
            squared += 5 * self.weights[axis] * (a[:, axis, None] != b[:, axis])
        r = np.sqrt(np.abs(squared, out=squared))
        # variance (1 + r + r²/3) exp(-r), in place: this is where a step spends its time.
        squared /= 3
        squared += r
        squared += 1
        squared *= np.exp(np.subtract(np.log(self.variance), r, out=r), out=r)
        return np.asarray(squared)


class Posterior:
    """What the process expects anywhere, given a sample and some points whose values are due.

    A pending point is believed to get its forecast: the mean stays, and the doubt around it goes.
    """

    def __init__(self, kernel: Kernel, sample: Sample, pending: Array) -> None:
        self._kernel, self._points = kernel, np.concatenate([sample.points, pending])
        known = self._known = len(sample.points)
        covariance = kernel(self._points, self._points)
        unseen = np.concatenate([sample.unseen, np.zeros(len(pending))])
        covariance.flat[:: len(unseen) + 1] += kernel.noise + kernel.unseen_noise * unseen
        self._whiten = _inverse_cholesky(covariance)
        whiten_known = self._whiten[:known, :known]
        self._alpha = whiten_known.T @ (whiten_known @ sample.values)
        self.pending_means: Array = self._alpha @ covariance[:known, known:]

    def __call__(self, points: Array) -> tuple[Array, Array, NDArray[np.intp]]:
        """At each point: the mean, the standard deviation, and the nearest point of the sample."""
        covariance = self._kernel(points, self._points)
        white = covariance @ self._whiten.T
        variance = self._kernel.variance - np.einsum("ij,ij->i", white, white)
        with_known = covariance[:, : self._known]
        return with_known @ self._alpha, np.sqrt(np.maximum(variance, 1e-12)), with_known.argmax(1)


def fit_kernel(sample: Sample, is_ordered: Mask) -> Kernel:
    """The most probable kernel, under log-normal priors."""
    (n, d), values = sample.points.shape, sample.values
    coordinates = np.where(is_ordered, _numeric(sample.points), sample.points).T
    gaps = (coordinates[:, :, None] - coordinates[:, None, :]).reshape(d, n * n) ** 2
    gaps[~is_ordered] = gaps[~is_ordered] > 0
    # The logarithms of the length scales, the variance and the two noises. Long scales by default:
    # most parameters matter little.
    centre = np.log([*[0.8 * np.sqrt(d)] * d, 1.0, 0.01, 0.05])
    width = np.array([*[1.0] * d, 1.0, 2.0, 1.5])
    bounds = [*[(-4.0, 5.0)] * d, (-3.0, 3.0), (-12.0, 1.0), (-12.0, 2.0)]

    def kernel_of(logs: Array) -> Kernel:
        return Kernel(is_ordered, np.exp(-2 * logs[:d]), *np.exp(logs[d:]))

    def loss(logs: Array) -> tuple[float, Array]:
        kernel = kernel_of(logs)
        r = np.sqrt(5 * kernel.weights @ gaps).reshape(n, n)
        decay = kernel.variance * np.exp(-r)
        signal = (1 + r + r * r / 3) * decay
        noise = kernel.noise + kernel.unseen_noise * sample.unseen
        whiten = _inverse_cholesky(signal + np.diag(noise))
        inverse = whiten.T @ whiten
        alpha = inverse @ values
        residual = inverse - np.outer(alpha, alpha)  # twice the derivative by the covariance
        gradient = np.r_[
            5 / 3 * kernel.weights * (gaps @ (residual * (1 + r) * decay).ravel()),
            (residual * signal).sum(),
            kernel.noise * residual.trace(),
            kernel.unseen_noise * residual.diagonal() @ sample.unseen,
        ]
        prior = (logs - centre) / width
        value = values @ alpha / 2 - np.log(whiten.diagonal()).sum() + prior @ prior / 2
        return float(value), gradient / 2 + prior / width

    options = {"maxiter": 30, "ftol": 1e-4}
    found = minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return kernel_of(found.x)


def _numeric(points: Array) -> Array:
    return np.where(points == INACTIVE, 0.5, points)


def _inverse_cholesky(matrix: Array) -> Array:
    # LAPACK works on columns, and a symmetric matrix's transpose is itself in that order.
    lower = lapack.dpotrf(matrix.T, lower=True)[0]
    inverse: Array = lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
    return inverse
