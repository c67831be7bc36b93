"""The classic swarm on Rastrigin beside published figures, and its success by coefficient."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from benchmarks import harness
from benchmarks.functions import rastrigin, shifted
from tuner import minimize

REACH = 5.12
CLASSIC = {
    "size": 40,
    "inertia": 0.7298,
    "cognitive": 1.49618,
    "social": 1.49618,
    "speed_limit": 0.5,
    "boundary": "clip",
    "update": "asynchronous",
}
PUBLISHED: dict[str, tuple[dict[str, Any], str]] = {
    "global": ({}, "97%"),
    "ring": ({"topology": "ring"}, "100%"),
    "global, uniform start": ({"start": "uniform"}, "100%"),
    "cognitive = 0": ({"cognitive": 0}, "about half"),
    "social = 0": ({"social": 0}, "0%"),
}
SWEEPS = {
    "inertia": np.linspace(0, 1, 6),
    "cognitive": np.linspace(0, 3, 6),
    "social": np.linspace(0, 3, 6),
}


def final_value(dimensions: int, rounds: int, seed: int, swarm: dict[str, Any]) -> float:
    with warnings.catch_warnings(action="ignore"):  # sweeps leave the stable region on purpose
        box = [(-REACH, REACH)] * dimensions
        return float(
            minimize(
                rastrigin,
                box,
                method="classic",
                max_evals=40 * rounds,
                seed=seed,
                vectorized=True,
                swarm=CLASSIC | swarm,
            ).fun
        )


def success(runs: int, swarm: dict[str, Any]) -> float:
    """The share of 2-D runs from a corner that get below 0.01 within 200 rounds."""

    def one(seed: int) -> bool:
        corner = np.random.default_rng([seed, 2]).normal([4.2, -3.8], 0.5, (40, 2))
        start = {"start": np.clip((corner + REACH) / (2 * REACH), 0, 1), "target_score": 0.01}
        return final_value(2, 200, seed, start | swarm) <= 0.01

    return float(np.mean(Parallel(-1)(delayed(one)(seed) for seed in range(runs))))


def with_defaults(optimum: str, rounds: int, seed: int) -> float:
    function = rastrigin if optimum == "centred" else shifted("Rastrigin", 10, seed)[0]
    box = [(-REACH, REACH)] * 10
    return float(minimize(function, box, max_evals=40 * rounds, seed=seed, vectorized=True).fun)


def with_error(values: list[float]) -> str:
    return f"{np.mean(values):.2f} ± {np.std(values, ddof=1) / math.sqrt(len(values)):.2f}"


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=2000, help="in 10 dimensions")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    seeds = range(max(2, options.runs // 5))

    rows = [
        [name, published, f"{success(options.runs, swarm):.0%}"]
        for name, (swarm, published) in PUBLISHED.items()
    ]
    for topology, published in [("global", "5.84"), ("ring", "4.57")]:
        swarm = {"topology": topology, "start": "uniform"}
        values = Parallel(-1)(
            delayed(final_value)(10, options.rounds, s, swarm) for s in seeds[:10]
        )
        rows.append([f"10-D mean final value, {topology}", published, with_error(values)])
    harness.print_table(["Setting", "Published", "Ours"], rows)

    rows = [
        [name, with_error([with_defaults(name, options.rounds, seed) for seed in seeds])]
        for name in ("centred", "shifted")
    ]
    harness.print_table(["10-D optimum", "Mean final value with the defaults of minimize"], rows)

    if options.plot:
        figure = Figure(figsize=(9, 2.8), layout="constrained")
        for axes, (name, values) in zip(
            figure.subplots(1, 3, sharey=True), SWEEPS.items(), strict=True
        ):
            rates = [
                100 * success(options.runs // 2, {name: v, "update": "synchronous"}) for v in values
            ]
            axes.plot(values, rates, marker="o")
            axes.set(xlabel=name, ylim=(-5, 105))
            axes.grid(alpha=0.3)
        figure.supylabel("runs that succeed, %", fontsize="medium")
        figure.savefig(options.plot, dpi=110)


if __name__ == "__main__":
    main()
