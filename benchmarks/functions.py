"""Classic test functions. Each takes points as rows and has its minimum, 0, at the origin."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Function = Callable[[Array], Array]


def sphere(x: Array) -> Array:
    return np.asarray((x * x).sum(axis=-1))


def rosenbrock(x: Array) -> Array:
    z = x + 1
    return np.asarray((100 * (z[..., 1:] - z[..., :-1] ** 2) ** 2 + x[..., :-1] ** 2).sum(axis=-1))


def rastrigin(x: Array) -> Array:
    return np.asarray((x * x + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=-1))


def ackley(x: Array) -> Array:
    bowl = 20 - 20 * np.exp(-0.2 * np.sqrt((x * x).mean(axis=-1)))
    return np.asarray(bowl + np.e - np.exp(np.cos(2 * np.pi * x).mean(axis=-1)))


def griewank(x: Array) -> Array:
    waves = np.cos(x / np.sqrt(np.arange(1, x.shape[-1] + 1))).prod(axis=-1)
    return np.asarray(sphere(x) / 4000 + 1 - waves)


# name: (function, half the width of its usual range)
FUNCTIONS: dict[str, tuple[Function, float]] = {
    "sphere": (sphere, 100),
    "Rosenbrock": (rosenbrock, 30),
    "Rastrigin": (rastrigin, 5.12),
    "Ackley": (ackley, 32.768),
    "Griewank": (griewank, 600),
}


def shifted(name: str, dimensions: int, seed: int) -> tuple[Function, float]:
    """With its optimum anywhere in the inner 80% of the range, so the centre is no help."""
    function, reach = FUNCTIONS[name]
    optimum = np.random.default_rng([seed, dimensions]).uniform(-0.8, 0.8, dimensions) * reach
    return lambda x: function(x - optimum), reach
