"""The matrix adaptation evolution strategy (MA-ES) of Beyer and Sendhoff.

It is CMA-ES without the covariance matrix, and so without that matrix's decomposition. The
recombination weights, the negative weights of the active update and the learning rates are those
of Akimoto and Hansen.
"""

import math

import numpy as np

from tuner.engine.arrays import Array, Indices

_MAX_DIM_FOR_FULL_MATRIX = 100
"""With more variables a full matrix is slow to apply and to learn, so M is kept diagonal."""
_BOUND_MARGIN = 0.05
"""Within this distance of a bound, `to_unit_cube` is a parabola and not the identity."""


class MAES:
    """MA-ES in the unit cube, with an ask-and-tell interface.

    Each generation is sampled as x = m + sigma·M·z, where z is standard normal.

    Parameters
    ----------
    mean : array
        The initial mean, m.
    sigma : float
        The initial step size.
    population_size : int
        The number of positions in a generation, λ.
    rng : Generator
        The source of the samples.
    """

    def __init__(
        self, mean: Array, sigma: float, population_size: int, rng: np.random.Generator
    ) -> None:
        n = self.dim = len(mean)
        lam = self.population_size = population_size
        self._rng = rng
        self._is_full = n <= _MAX_DIM_FOR_FULL_MATRIX

        # The search distribution, and the evolution paths of its step size and its shape.
        self._mean = from_unit_cube(mean)
        self._sigma = sigma
        self._M = np.eye(n) if self._is_full else np.ones(n)
        self._p_sigma = np.zeros(n)
        self._p_c = np.zeros(n)

        # wᵢ = ln((λ + 1)/2) - ln i. The positive and the negative weights each sum to 1.
        w = math.log((lam + 1) / 2) - np.log(np.arange(1, lam + 1))
        positive, negative = np.maximum(w, 0), np.maximum(-w, 0)
        positive, negative = positive / positive.sum(), negative / negative.sum()
        # μ_eff = 1 / Σ wᵢ², the variance effective selection mass
        mu_eff = self._mu_eff = float(1 / (positive @ positive))

        # The learning rates of the rank-one update, the rank-μ update and the path p_c.
        degrees_of_freedom = n * (n + 1) / 2 if self._is_full else n
        self._c_1 = 1 / (2 * (degrees_of_freedom / n + 1) * (n + 1) ** 0.75 + mu_eff / 2)
        mu_prime = mu_eff + 1 / mu_eff - 2 + lam / (2 * (lam + 5))
        self._c_mu = min(mu_prime * self._c_1, 1 - self._c_1)
        self._c_c = math.sqrt(mu_eff * self._c_1) / 2

        # The learning rate and the damping of cumulative step-size adaptation.
        self._c_sigma = (mu_eff + 2) / (n + mu_eff + 5)
        self._d_sigma = 1 + self._c_sigma + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1)
        # χₙ ≈ E‖z‖
        self._chi_n = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))

        # The negative weights sum to min(1 + c₁/c_μ, 1 + 2·μ_eff⁻/(μ_eff + 2)).
        self._w_positive = positive
        self._w_negative = negative * min(
            1 + self._c_1 / self._c_mu, 1 + 2 / (negative @ negative) / (mu_eff + 2)
        )

    @property
    def step_size(self) -> float:
        """The root mean square length of a step on one axis, which depends on sigma and on M."""
        return self._sigma * math.sqrt(np.vdot(self._M, self._M) / self.dim)

    def ask(self) -> Array:
        """Sample a generation, with one position in each row."""
        self._z = self._rng.standard_normal((self.population_size, self.dim))
        self._d = self._apply_matrix(self._z)
        return to_unit_cube(self._mean + self._sigma * self._d)

    def tell(self, ranking: Indices) -> None:
        """Update the distribution, given the rows of the last generation from best to worst."""
        z, d = self._z[ranking], self._d[ranking]
        c_sigma, c_c, c_1, c_mu = self._c_sigma, self._c_c, self._c_1, self._c_mu

        # m ← m + sigma·Σ wᵢ·dᵢ
        self._mean = self._mean + self._sigma * (self._w_positive @ d)

        # Each evolution path: p ← (1 - c)·p + √(c·(2 - c)·μ_eff)·Σ wᵢ·zᵢ
        step = math.sqrt(self._mu_eff) * (self._w_positive @ z)
        self._p_sigma = (1 - c_sigma) * self._p_sigma + math.sqrt(c_sigma * (2 - c_sigma)) * step
        path_length = math.sqrt(self._p_sigma @ self._p_sigma) / self._chi_n
        # While sigma is far too small the path is long in any case, and says little of the shape.
        h_sigma = path_length < 1.4 + 2 / (self.dim + 1)
        p = self._p_c = (1 - c_c) * self._p_c + h_sigma * math.sqrt(c_c * (2 - c_c)) * step

        # M ← M·(I + c₁/2·(p·pᵀ - I) + c_μ/2·Σ wᵢ·(zᵢ·zᵢᵀ - I)). A z with a negative weight counts
        # as being of length √n, so that it cannot make M singular.
        w = self._w_positive - self._w_negative * self.dim / np.einsum("ij,ij->i", z, z)
        decay = 1 - (c_1 + c_mu * (1 - self._w_negative.sum())) / 2
        if self._is_full:
            self._M = decay * self._M + (d.T * (c_mu / 2 * w)) @ z
            self._M += (c_1 / 2 * self._apply_matrix(p))[:, None] * p
        else:
            self._M = self._M * np.exp(decay - 1 + c_1 / 2 * p * p + c_mu / 2 * (w @ (z * z)))

        # sigma ← sigma·exp(c/d·(‖p‖/χₙ - 1)), so steps grow while they keep their direction.
        self._sigma *= math.exp(min(1, c_sigma / self._d_sigma * (path_length - 1)))
        # A distribution that is wider than the cube would see only the cube's mirror images.
        self._sigma /= max(1, self.step_size / 0.5)

    def _apply_matrix(self, z: Array) -> Array:
        return z @ self._M.T if self._is_full else z * self._M


def to_unit_cube(x: Array) -> Array:
    """Map unbounded coordinates into the unit cube by mirroring them at its bounds.

    A parabola rounds each fold, so that an optimum on a bound is a smooth minimum like any other.
    """
    a = _BOUND_MARGIN
    if a <= x.min() and x.max() <= 1 - a:
        return x
    period = 2 + 4 * a
    shifted = x + a
    y = np.abs(shifted - period * np.rint(shifted / period))  # from the nearest fold at 0
    near_low, near_high = np.minimum(y, 2 * a), np.maximum(y - 1, 0)
    return np.asarray(y - near_low + (near_low**2 - near_high**2) / (4 * a)).clip(0, 1)


def from_unit_cube(x: Array) -> Array:
    """Return the nearest unbounded coordinates that `to_unit_cube` maps to `x`."""
    a = _BOUND_MARGIN
    low, high = 2 * np.sqrt(a * x) - a, 1 + a - 2 * np.sqrt(a * (1 - x))
    return np.where(x < a, low, np.where(x > 1 - a, high, x))
