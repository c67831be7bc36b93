"""Regret against trials on the YAHPO surrogates."""

import json
from pathlib import Path

import numpy as np

from benchmarks import harness, peers
from benchmarks.yahpo_tasks import load_task
from tuner import Study, SwarmSettings

SEEDS = {
    "swarm": 10,
    "swarm, 8 open": 10,
    "swarm, classic": 10,
    "SwarmSampler": 10,
    "random": 10,
    "TPE": 10,
    "GPSampler": 2,
}


def surrogate_scores(method: str, name: str, seed: int, budget: int, shared: Path) -> list[float]:
    task = load_task(name, shared)
    if not method.startswith("swarm"):
        peer = peers.optuna_study(method, seed)
        peer.optimize(lambda trial: task.score(peers.suggest(trial, task.space)), n_trials=budget)
        return [trial.value or 0.0 for trial in peer.trials]
    swarm = SwarmSettings(guide=method != "swarm, classic")
    study = Study(task.space, n_trials=budget, seed=seed, swarm=swarm)
    at_once = 8 if method == "swarm, 8 open" else 1
    while batch := [trial for _ in range(at_once) if (trial := study.ask())]:
        for trial in batch:
            study.tell(trial, task.score(trial.params))
    return [trial.score or 0.0 for trial in study.trials]


def main() -> None:
    parser = harness.quality_parser(__doc__, SEEDS)
    parser.add_argument("--budget", type=int, default=50, help="trials")
    options = parser.parse_args()
    landmarks = json.loads((options.shared / "landmarks.json").read_text())["yahpo"]
    tasks = options.tasks or list(landmarks)
    grid = harness.grid(tasks, SEEDS, options)
    regrets = {}
    for method, runs in harness.run_all(surrogate_scores, grid, options).items():
        so_far = np.maximum.accumulate(harness.by_task_and_seed(runs), axis=2)
        regrets[method] = harness.surrogate_regret(so_far, [landmarks[task] for task in tasks])
    marks = [options.budget // 2, options.budget]
    harness.report_regret(regrets, tasks, marks, "trials", options.plot)


if __name__ == "__main__":
    main()
