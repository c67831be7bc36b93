"""`minimize` beside other optimisers on shifted test functions, with the same evaluations."""

import contextlib
import tempfile
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.problem import Problem
from pymoo.optimize import minimize as evolve
from scipy.optimize import differential_evolution

from benchmarks import harness
from benchmarks.functions import FUNCTIONS, Array, Function, shifted
from tuner import minimize
from tuner.utils.threads import one_blas_thread


def ours(function: Function, reach: float, dimensions: int, evals: int, seed: int) -> None:
    minimize(function, [(-reach, reach)] * dimensions, max_evals=evals, seed=seed, vectorized=True)


def classic(function: Function, reach: float, dimensions: int, evals: int, seed: int) -> None:
    box = [(-reach, reach)] * dimensions
    minimize(function, box, max_evals=evals, seed=seed, vectorized=True, method="classic")


def pyswarms(function: Function, reach: float, dimensions: int, evals: int, seed: int) -> None:
    # It writes a log file into the working directory, and draws from the global random state.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        from pyswarms.single import GlobalBestPSO

        # With its default boundary rule and no speed limit, it does far worse.
        np.random.seed(seed)  # noqa: NPY002
        coefficients, ends = (
            {"w": 0.7298, "c1": 1.49618, "c2": 1.49618},
            np.full(dimensions, reach, float),
        )
        GlobalBestPSO(
            40,
            dimensions,
            coefficients,
            bounds=(-ends, ends),
            bh_strategy="reflective",
            velocity_clamp=(-0.4 * reach, 0.4 * reach),
        ).optimize(function, evals // 40, verbose=False)


def evolution(function: Function, reach: float, dimensions: int, evals: int, seed: int) -> None:
    differential_evolution(
        lambda columns: function(columns.T),
        [(-reach, reach)] * dimensions,
        maxiter=evals // (15 * dimensions),
        rng=seed,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
    )


class _Vectorized(Problem):
    def __init__(self, function: Function, reach: float, dimensions: int) -> None:
        super().__init__(n_var=dimensions, xl=-reach, xu=reach)
        self._function = function

    def _evaluate(self, x: Array, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["F"] = self._function(x)


def genetic(function: Function, reach: float, dimensions: int, evals: int, seed: int) -> None:
    evolve(_Vectorized(function, reach, dimensions), GA(), ("n_eval", evals), seed=seed)


def cma_es(function: Function, reach: float, dimensions: int, evals: int, seed: int) -> None:
    import cma

    rng = np.random.default_rng(seed)
    options = {"bounds": [-reach, reach], "maxfevals": evals, "seed": seed + 1, "verbose": -9}
    cma.fmin2(
        None,
        lambda: rng.uniform(-reach, reach, dimensions),  # each restart begins somewhere else
        reach / 2,
        options,
        restarts=9,
        parallel_objective=lambda xs: list(function(np.array(xs))),
    )


METHODS: dict[str, Callable[[Function, float, int, int, int], None]] = {
    "minimize": ours,
    "classic swarm": classic,
    "pyswarms": pyswarms,
    "differential evolution": evolution,
    "genetic (pymoo)": genetic,
    "CMA-ES with restarts": cma_es,
}


def measure(
    method: str, function: Function, reach: float, dimensions: int, evals: int, seed: int
) -> tuple[float, float]:
    """The lowest value within the budget, and the CPU seconds from one evaluation to the next."""
    values, moments = [], []

    def watched(x: Array) -> Array:
        moments.append(time.process_time())
        values.append(function(x))
        return values[-1]

    with warnings.catch_warnings(action="ignore"), one_blas_thread():
        METHODS[method](watched, reach, dimensions, evals, seed)
    seen = np.concatenate(values)
    return float(seen[:evals].min()), (moments[-1] - moments[0]) / len(seen)


def run(method: str, name: str, dimensions: int, evals: int, seed: int) -> tuple[float, float]:
    return measure(method, *shifted(name, dimensions, seed), dimensions, evals, seed)


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--evals", type=int, default=20_000)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    problems = [(name, dimensions) for dimensions in (10, 30) for name in FUNCTIONS]
    runs = [
        (m, *p, options.evals, s) for p in problems for m in METHODS for s in range(options.seeds)
    ]
    results = np.reshape(
        Parallel(options.jobs)(delayed(run)(*one) for one in runs),
        (len(problems), len(METHODS), -1, 2),
    )
    medians = np.median(results, axis=2)
    rows = [
        [f"{name}, {d}-D", *(f"{value:.2g}" for value in row)]
        for (name, d), row in zip(problems, medians[..., 0], strict=True)
    ]
    speeds = [
        "µs for an evaluation",
        *(f"{seconds * 1e6:.1f}" for seconds in medians[..., 1].mean(axis=0)),
    ]
    harness.print_table(["Median final value", *METHODS], [*rows, speeds])


if __name__ == "__main__":
    main()
