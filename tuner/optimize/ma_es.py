"""A swarm that is drawn afresh around its centre each generation, and learns how to be drawn.

This is the matrix adaptation evolution strategy, MA-ES, of Beyer and Sendhoff: CMA-ES without
the covariance matrix, and so without its decomposition. The weights, with the negative ones that
shrink bad directions, and the learning rates are those of Akimoto and Hansen.
"""

import math

import numpy as np

from tuner.engine.arrays import Array, Indices

_MOST_FOR_A_MATRIX = 100
"""With more variables a full matrix is slow to apply and to learn, so M is kept diagonal."""
_MARGIN = 0.05
"""How far from a bound `_folded` begins to bend."""


class GaussianSwarm:
    """Ask for positions, and tell their order from best to worst.

    A particle is at m + sigma·M·z, with z standard normal.
    """

    def __init__(self, centre: Array, sigma: float, size: int, rng: np.random.Generator) -> None:
        n = self.variables = len(centre)
        self.size = size
        self._rng, self._is_full = rng, n <= _MOST_FOR_A_MATRIX
        self._m, self._sigma = _unfolded(centre), sigma
        self._M = np.eye(n) if self._is_full else np.ones(n)
        self._p_sigma, self._p_c = np.zeros(n), np.zeros(n)

        w = math.log((size + 1) / 2) - np.log(np.arange(1, size + 1))
        good, bad = np.maximum(w, 0), np.maximum(-w, 0)
        good, bad = good / good.sum(), bad / bad.sum()
        mu_eff = self._mu_eff = float(1 / (good @ good))
        freedom = n * (n + 1) / 2 if self._is_full else n
        self._c_1 = 1 / (2 * (freedom / n + 1) * (n + 1) ** 0.75 + mu_eff / 2)
        mu_prime = mu_eff + 1 / mu_eff - 2 + size / (2 * (size + 5))
        self._c_mu = min(mu_prime * self._c_1, 1 - self._c_1)
        self._c_c = math.sqrt(mu_eff * self._c_1) / 2
        self._c_sigma = (mu_eff + 2) / (n + mu_eff + 5)
        self._d_sigma = 1 + self._c_sigma + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1)
        self._chi_n = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n * n))  # E‖z‖
        self._w_good = good
        self._w_bad = bad * min(1 + self._c_1 / self._c_mu, 1 + 2 / (bad @ bad) / (mu_eff + 2))

    @property
    def step_size(self) -> float:
        """The root mean square step on an axis."""
        return self._sigma * math.sqrt(np.vdot(self._M, self._M) / self.variables)

    def ask(self) -> Array:
        self._z = self._rng.standard_normal((self.size, self.variables))
        self._d = self._shaped(self._z)
        return _folded(self._m + self._sigma * self._d)

    def tell(self, order: Indices) -> None:
        z, d = self._z[order], self._d[order]
        c_sigma, c_c, c_1, c_mu = self._c_sigma, self._c_c, self._c_1, self._c_mu

        # m ← m + sigma·Σ wᵢ·dᵢ
        self._m = self._m + self._sigma * (self._w_good @ d)

        # The paths are the centre's velocity, with inertia: p ← (1 - c)·p + √(c·(2 - c)·μ)·Σ wᵢ·zᵢ
        step = math.sqrt(self._mu_eff) * (self._w_good @ z)
        self._p_sigma = (1 - c_sigma) * self._p_sigma + math.sqrt(c_sigma * (2 - c_sigma)) * step
        speed = math.sqrt(self._p_sigma @ self._p_sigma) / self._chi_n
        # While sigma is far too small the path is long in any case, and says little of the shape.
        h_sigma = speed < 1.4 + 2 / (self.variables + 1)
        p = self._p_c = (1 - c_c) * self._p_c + h_sigma * math.sqrt(c_c * (2 - c_c)) * step

        # M ← M·(I + c₁/2·(p·pᵀ - I) + c_μ/2·Σ wᵢ·(zᵢ·zᵢᵀ - I)). A bad z counts as of length √n,
        # so that it cannot flatten the swarm.
        w = self._w_good - self._w_bad * self.variables / np.einsum("ij,ij->i", z, z)
        keep = 1 - (c_1 + c_mu * (1 - self._w_bad.sum())) / 2
        if self._is_full:
            self._M = keep * self._M + (d.T * (c_mu / 2 * w)) @ z
            self._M += (c_1 / 2 * self._shaped(p))[:, None] * p
        else:
            self._M = self._M * np.exp(keep - 1 + c_1 / 2 * p * p + c_mu / 2 * (w @ (z * z)))

        # sigma ← sigma·exp(c/d·(‖p‖/E‖z‖ - 1)): longer steps while they keep their direction.
        self._sigma *= math.exp(min(1, c_sigma / self._d_sigma * (speed - 1)))
        # Wider than the cube, a swarm would see only the folds.
        self._sigma /= max(1, self.step_size / 0.5)

    def _shaped(self, z: Array) -> Array:
        return z @ self._M.T if self._is_full else z * self._M


def _folded(x: Array) -> Array:
    """All of space, mirrored into the cube.

    A parabola rounds each fold, so that an optimum on a bound is a smooth minimum like any other.
    """
    a = _MARGIN
    if a <= x.min() and x.max() <= 1 - a:
        return x
    period = 2 + 4 * a
    shifted = x + a
    y = np.abs(shifted - period * np.rint(shifted / period))  # from the nearest fold at 0
    near_low, near_high = np.minimum(y, 2 * a), np.maximum(y - 1, 0)
    return np.asarray(y - near_low + (near_low**2 - near_high**2) / (4 * a)).clip(0, 1)


def _unfolded(x: Array) -> Array:
    a = _MARGIN
    low, high = 2 * np.sqrt(a * x) - a, 1 + a - 2 * np.sqrt(a * (1 - x))
    return np.where(x < a, low, np.where(x > 1 - a, high, x))
