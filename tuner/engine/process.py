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
class Kernel:
    is_ordered: Mask
    weights: Array
    """One over the squared length scale of each axis."""
    variance: float
    noise: float

    def __call__(self, a: Array, b: Array) -> Array:
        ordered, scale = self.is_ordered, np.sqrt(self.weights[self.is_ordered])
        left, right = _numeric(a[:, ordered]) * scale, _numeric(b[:, ordered]) * scale
        squared = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2 * left @ right.T
        for axis in np.flatnonzero(~ordered):
            squared += self.weights[axis] * (a[:, axis, None] != b[:, axis])
        r = np.sqrt(5 * np.maximum(squared, 0))
        return np.asarray(self.variance * (1 + r + r * r / 3) * np.exp(-r))


class Posterior:
    """What the process expects anywhere, given `values` at `points`."""

    def __init__(self, kernel: Kernel, points: Array, values: Array) -> None:
        self._kernel, self._points = kernel, points
        covariance = kernel(points, points) + kernel.noise * np.eye(len(points))
        self._whiten = _inverse_cholesky(covariance)
        self._white_values = self._whiten @ values

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """The mean and standard deviation at each point."""
        white = self._whiten @ self._kernel(self._points, points)
        variance = self._kernel.variance - (white**2).sum(axis=0)
        return self._white_values @ white, np.sqrt(np.maximum(variance, 1e-12))


def fit_kernel(points: Array, values: Array, is_ordered: Mask) -> Kernel:
    """The most probable kernel, under log-normal priors."""
    n, d = points.shape
    coordinates = np.where(is_ordered, _numeric(points), points).T
    gaps = (coordinates[:, :, None] - coordinates[:, None, :]).reshape(d, n * n) ** 2
    gaps[~is_ordered] = gaps[~is_ordered] > 0
    # The logarithms of the length scales, the variance and the noise.
    centre = np.r_[np.full(d, np.log(0.3 * np.sqrt(d))), 0.0, np.log(1e-2)]
    width = np.r_[np.full(d, 1.0), 1.0, 2.0]

    def loss(logs: Array) -> tuple[float, Array]:
        weights, variance, noise = np.exp(-2 * logs[:d]), np.exp(logs[d]), np.exp(logs[d + 1])
        r = np.sqrt(5 * weights @ gaps).reshape(n, n)
        decay = variance * np.exp(-r)
        signal = (1 + r + r * r / 3) * decay
        whiten = _inverse_cholesky(signal + noise * np.eye(n))
        inverse = whiten.T @ whiten
        alpha = inverse @ values
        residual = inverse - np.outer(alpha, alpha)  # twice the derivative by the covariance
        gradient = np.r_[
            5 / 3 * weights * (gaps @ (residual * (1 + r) * decay).ravel()),
            (residual * signal).sum(),
            noise * residual.trace(),
        ]
        prior = (logs - centre) / width
        value = values @ alpha / 2 - np.log(whiten.diagonal()).sum() + prior @ prior / 2
        return float(value), gradient / 2 + prior / width

    bounds = [(-4.0, 4.0)] * d + [(-3.0, 3.0), (-12.0, 1.0)]
    options = {"maxiter": 30, "ftol": 1e-4}
    logs = minimize(loss, centre, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Kernel(is_ordered, np.exp(-2 * logs[:d]), np.exp(logs[d]), np.exp(logs[d + 1]))


def _numeric(points: Array) -> Array:
    return np.where(points == INACTIVE, 0.5, points)


def _inverse_cholesky(matrix: Array) -> Array:
    inverse: Array = lapack.dtrtri(np.linalg.cholesky(matrix), lower=True)[0]
    return inverse
