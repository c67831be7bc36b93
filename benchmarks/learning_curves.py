"""Regret against epochs on the lcbench surrogates. Only a trial that runs every epoch counts."""

import json
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
import optuna

from benchmarks import harness, peers
from benchmarks.yahpo_tasks import EPOCHS, SurrogateTask, load_task
from tuner import Study

SEEDS = {
    "swarm": 16,
    "swarm, not pruned": 16,
    "SwarmSampler with MedianPruner": 8,
    "TPE with HyperbandPruner": 8,
    "TPE with SuccessiveHalvingPruner": 8,
    "TPE with MedianPruner": 8,
}
_NO_RESULT = -1e9


def our_epochs(task: SurrogateTask, seed: int, prunes: bool) -> Iterator[float]:
    """For each epoch, the score of the trial that it completes."""
    study = Study(task.space, max_steps=EPOCHS, seed=seed)
    while trial := study.ask():
        for step, score in enumerate(task.curve(trial.params), 1):
            study.report(trial, score, step=step)
            yield score if step == EPOCHS else _NO_RESULT
            if prunes and study.should_prune(trial):
                study.tell(trial, pruned=True)
                break
        else:
            study.tell(trial, score)


def optuna_epochs(task: SurrogateTask, seed: int, method: str) -> Iterator[float]:
    study = peers.optuna_study(method, seed)
    while trial := study.ask():
        for step, score in enumerate(task.curve(peers.suggest(trial, task.space)), 1):
            trial.report(score, step)
            yield score if step == EPOCHS else _NO_RESULT
            if step < EPOCHS and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, score)


def best_by_epoch(method: str, name: str, seed: int, budget: int, shared: Path) -> list[float]:
    task = load_task(name, shared)
    if method.startswith("swarm"):
        epochs = our_epochs(task, seed, prunes=method == "swarm")
    else:
        epochs = optuna_epochs(task, seed, method)
    return list(accumulate(islice(epochs, budget), max))


def main() -> None:
    parser = harness.quality_parser(__doc__, SEEDS)
    parser.add_argument("--budget", type=int, default=1040, help="epochs")
    options = parser.parse_args()
    landmarks = json.loads((options.shared / "landmarks.json").read_text())["yahpo"]
    tasks = options.tasks or [task for task in landmarks if task.startswith("lcbench")]
    grid, regrets = harness.grid(tasks, SEEDS, options), {}
    for method, runs in harness.run_all(best_by_epoch, grid, options).items():
        so_far = harness.by_task_and_seed(runs)
        regret = harness.surrogate_regret(so_far, [landmarks[task] for task in tasks])
        regrets[method] = np.where(so_far == _NO_RESULT, 1, regret)
    marks = [options.budget // 2, options.budget]
    harness.report_regret(regrets, tasks, marks, "epochs", options.plot)


if __name__ == "__main__":
    main()
