"""What the benchmarks share: arguments, cached parallel runs, tables and plots."""

import argparse
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, parallel_config
from matplotlib.figure import Figure
from numpy.typing import NDArray

import tuner

Array = NDArray[np.float64]

_PEER_LIBRARIES = ("optuna", "scikit-learn", "lightgbm")


def parser(description: str | None, *, needs_shared: bool = True) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    if needs_shared:
        arguments.add_argument("shared", type=Path, help="the folder with the benchmark data")
    return arguments


def quality_parser(description: str | None, methods: Iterable[str]) -> argparse.ArgumentParser:
    arguments = parser(description)
    arguments.add_argument("--methods", nargs="+", choices=list(methods), default=list(methods))
    arguments.add_argument("--tasks", nargs="+", help="default: all")
    arguments.add_argument("--seeds", type=int, help="default: each method's own number")
    arguments.add_argument("--jobs", type=int, default=-1)
    arguments.add_argument("--cache", type=Path, default=Path(__file__).parent / ".cache")
    arguments.add_argument("--plot", type=Path, help="draw regret against cost into this file")
    return arguments


def grid(
    tasks: list[str], seeds: Mapping[str, int], options: argparse.Namespace
) -> dict[str, list[tuple[str, int]]]:
    """For each chosen method, its pairs of task and seed."""
    return {
        method: [(task, seed) for task in tasks for seed in range(options.seeds or seeds[method])]
        for method in options.methods
    }


def run_all(
    run: Callable[..., Any], grid: Mapping[str, list[tuple[str, int]]], options: argparse.Namespace
) -> dict[str, dict[tuple[str, int], Any]]:
    """`run(method, task, seed, budget, shared)` for each method's tasks and seeds.

    Results are kept on disk. Ours are run again when the search's source changes, and a peer's
    when its library does.
    """
    root = Path(tuner.__file__).parent
    parts = ["engine", "swarm", "pruning", "study", "workers", "integrations"]
    sources = sorted(path for part in parts for path in (root / part).rglob("*.py"))
    ours = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    peers = [version(library) for library in _PEER_LIBRARIES]
    options.cache.mkdir(parents=True, exist_ok=True)

    def cached(method: str, task: str, seed: int) -> Any:
        code = ours if method.lower().startswith("swarm") else peers
        key = json.dumps([run.__name__, method, task, seed, options.budget, code])
        file = options.cache / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
        if not file.exists():
            file.write_text(json.dumps(run(method, task, seed, options.budget, options.shared)))
        return json.loads(file.read_text())

    runs = [(method, *pair) for method, pairs in grid.items() for pair in pairs]
    with parallel_config("loky", inner_max_num_threads=1):
        results = Parallel(options.jobs, batch_size=1)(delayed(cached)(*one) for one in runs)
    by_run = dict(zip(runs, results, strict=True))
    return {method: {pair: by_run[method, *pair] for pair in grid[method]} for method in grid}


def by_task_and_seed(values: Mapping[tuple[str, int], Any]) -> Array:
    tasks = list(dict.fromkeys(task for task, _ in values))
    return np.array([[v for (task, _), v in values.items() if task == name] for name in tasks])


def surrogate_regret(scores: Array, landmarks: Sequence[Mapping[str, float]]) -> Array:
    """Of scores by task, seed and cost: 1 at the median random setting, and 0 at the best known."""
    best, median = (
        np.array([task[mark] for task in landmarks])[:, None, None] for mark in ("best", "median")
    )
    return np.asarray(np.maximum(0, best - scores) / (best - median))


def mean_and_error(values: Array) -> str:
    """Of values by task and seed.

    The tasks are fixed, so only the seeds are a source of error. One seed starts tasks with the
    same space at the same points, so its runs count as one sample.
    """
    by_seed = values.mean(axis=0)
    if len(by_seed) < 2:
        return f"{values.mean():.3f}"
    return f"{values.mean():.3f} ± {by_seed.std(ddof=1) / np.sqrt(len(by_seed)):.3f}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def report_regret(
    regrets: Mapping[str, Array], tasks: list[str], marks: list[int], unit: str, plot: Path | None
) -> None:
    """`regrets` are by task, seed and cost."""
    rows = [
        [method, values.shape[1], *(mean_and_error(values[:, :, mark - 1]) for mark in marks)]
        for method, values in regrets.items()
    ]
    print_table(["Method", "Seeds", *(f"{mark} {unit}" for mark in marks)], rows)
    middle = marks[len(marks) // 2]
    rows = [
        [task, *(f"{values[index, :, middle - 1].mean():.3f}" for values in regrets.values())]
        for index, task in enumerate(tasks)
    ]
    print_table([f"At {middle} {unit}", *regrets], rows)
    if plot:
        figure = Figure(figsize=(7, 4.2), layout="constrained")
        axes = figure.subplots()
        first = marks[0] // 3
        for method, values in regrets.items():
            curve = values.mean(axis=(0, 1))[first:]
            width = 2.6 if method == "swarm" else 1.2
            axes.plot(np.arange(len(curve)) + first + 1, curve, label=method, linewidth=width)
        axes.set(xlabel=unit, ylabel="mean regret (lower is better)", yscale="log")
        axes.grid(alpha=0.3, which="both")
        axes.legend(fontsize="small")
        figure.savefig(plot, dpi=110)
