"""`minimize` beside other optimisers on the BBOB suite, whose functions are shifted and turned."""

import itertools

import ioh
import numpy as np
from joblib import Parallel, delayed

from benchmarks import harness
from benchmarks.functions import Array
from benchmarks.optimisers import measure

METHODS = [
    "minimize",
    "classic swarm",
    "pyswarms",
    "differential evolution",
    "CMA-ES with restarts",
]
REACH = 5
TARGETS = np.logspace(2, -8, 51)
"""The suite's usual distances from the optimal value."""
LEVEL = 2
"""Median errors within this factor of each other are level, as are all below the last target."""


def run(method: str, dimensions: int, number: int, instance: int, evals: int) -> list[float]:
    """The final distance from the optimal value, and the CPU seconds for an evaluation."""
    problem = ioh.get_problem(number, instance, dimensions)

    def function(x: Array) -> Array:
        return np.atleast_1d(np.asarray(problem(np.ascontiguousarray(x)), dtype=float))

    lowest, seconds = measure(method, function, REACH, dimensions, evals, 100 * instance + number)
    return [lowest - problem.optimum.y, seconds]


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--evals", type=int, default=20_000)
    parser.add_argument("--dimensions", type=int, nargs="+", default=[10, 30])
    parser.add_argument("--functions", type=int, nargs="+", default=list(range(1, 25)))
    parser.add_argument("--instances", type=int, nargs="+", default=list(range(11, 16)))
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    grid = (options.dimensions, options.functions, options.instances, METHODS)
    results = Parallel(options.jobs)(
        delayed(run)(method, *problem, options.evals)
        for *problem, method in itertools.product(*grid)
    )
    by_dimensions = np.reshape(results, (*map(len, grid), 2))

    summary = []
    for dimensions, block in zip(options.dimensions, by_dimensions, strict=True):
        errors, seconds = block[..., 0], block[..., 1]  # by function, instance and method
        medians = np.maximum(np.median(errors, axis=1), TARGETS[-1])
        harness.print_table(
            [f"Median error, {dimensions}-D", *METHODS],
            [
                [f"f{number}", *(f"{error:.2g}" for error in row)]
                for number, row in zip(options.functions, medians, strict=True)
            ],
        )
        reached = (errors[..., None] <= TARGETS).mean(axis=(0, 1, 3))
        ours, peers = medians[:, :1], medians[:, 1:]
        ahead, behind = (LEVEL * ours < peers).sum(axis=0), (ours > LEVEL * peers).sum(axis=0)
        counts = [f"{a}, {len(ours) - a - b}, {b}" for a, b in zip(ahead, behind, strict=True)]
        costs = seconds.mean(axis=(0, 1)) * 1e6
        summary += [
            [f"Targets reached, {dimensions}-D", *(f"{share:.1%}" for share in reached)],
            [f"`minimize` is ahead, level, behind, {dimensions}-D", "", *counts],
            [f"µs for an evaluation, {dimensions}-D", *(f"{cost:.1f}" for cost in costs)],
        ]
    harness.print_table(["", *METHODS], summary)


if __name__ == "__main__":
    main()
