"""Accuracy against training time on the YAHPO surrogates: how much of the front is missed."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from pymoo.indicators.hv import HV

from benchmarks import harness, peers
from benchmarks.harness import Array
from benchmarks.yahpo_tasks import load_task
from tuner import Study
from tuner.engine.objectives import Directions
from tuner.engine.space import Space

SEEDS = {"swarm": 10, "SwarmSampler": 10, "NSGA-II": 10, "TPE": 10, "GPSampler": 3}
_RANDOM_SETTINGS = 20_000
_AS_LOSSES = np.array([-1, 1])


def scores_and_times(
    method: str, name: str, seed: int, budget: int, shared: Path
) -> list[list[float]]:
    task = load_task(name, shared)
    if method != "swarm":
        peer = peers.optuna_study(method, seed, directions=["maximize", "minimize"])
        peer.optimize(
            lambda trial: task.scores_and_times([peers.suggest(trial, task.space)])[0].tolist(),
            n_trials=budget,
        )
        return [trial.values for trial in peer.trials]
    direction: Directions = {"accuracy": "maximize", "time": "minimize"}
    study, results = Study(task.space, direction=direction, n_trials=budget, seed=seed), []
    while trial := study.ask():
        results.append(task.scores_and_times([trial.params])[0].tolist())
        study.tell(trial, dict(zip(direction, results[-1], strict=True)))
    return results


@cache
def _random_front(name: str, shared: Path) -> tuple[HV, float]:
    """The hypervolume above random settings' median score and 90th percentile of time; theirs."""
    task = load_task(name, shared)
    space = Space(task.space)
    positions = np.random.default_rng(0).random((_RANDOM_SETTINGS, len(space)))
    losses = task.scores_and_times(list(map(space.params, positions))) * _AS_LOSSES
    hypervolume = HV(np.array([np.median(losses[:, 0]), np.quantile(losses[:, 1], 0.9)]))
    return hypervolume, hypervolume(losses)


def missed(results: Array, name: str, shared: Path) -> list[float]:
    """After each trial. It is below zero where the trials beat all the random settings."""
    hypervolume, whole = _random_front(name, shared)
    losses = results * _AS_LOSSES
    return [1 - hypervolume(losses[: done + 1]) / whole for done in range(len(losses))]


def main() -> None:
    parser = harness.quality_parser(__doc__, SEEDS)
    parser.add_argument("--budget", type=int, default=50, help="trials")
    options = parser.parse_args()
    landmarks = json.loads((options.shared / "landmarks.json").read_text())["yahpo"]
    tasks = options.tasks or [task for task in landmarks if not task.startswith("rbv2_rpart")]
    grid = harness.grid(tasks, SEEDS, options)
    shares = {
        method: harness.by_task_and_seed(
            {run: missed(np.array(found), run[0], options.shared) for run, found in runs.items()}
        )
        for method, runs in harness.run_all(scores_and_times, grid, options).items()
    }
    marks = [options.budget // 2, options.budget]
    harness.report_regret(shares, tasks, marks, "trials", None)
    print("With a run that beats the random settings counted as missing nothing:\n")
    at_least_zero = {method: np.maximum(values, 0) for method, values in shares.items()}
    harness.report_regret(at_least_zero, tasks, marks, "trials", options.plot)


if __name__ == "__main__":
    main()
