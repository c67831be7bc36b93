"""Regret against fits on real cross-validation, and the winners' scores on fresh folds."""

import json
import warnings
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.model_selection import RandomizedSearchCV

from benchmarks import harness, peers
from benchmarks.cv_tasks import (
    FURTHER_TASKS,
    N_FOLDS,
    TASKS,
    WORST_SCORE,
    CrossValidationTask,
    load_task,
)
from tuner.engine.plan import WINDOW
from tuner.engine.trial import Measurement
from tuner.study import loop
from tuner.study.folds import MeanOverFolds
from tuner.study.planning import make_plan
from tuner.study.state import StudyState
from tuner.workers.calls import InProcess

SEEDS = {
    "swarm": 12,
    "TPE with WilcoxonPruner": 12,
    "swarm, classic": 4,
    "RandomizedSearchCV": 4,
    "TPE": 4,
    "GPSampler": 2,
}
_WORKERS = 2
_FRESH_FOLD_SEEDS = (1, 2)


class OutOfFitsError(Exception):
    pass


class Tally(MeanOverFolds):
    """Counts the fits of one run, and notes each complete trial with the fits used by then."""

    def __init__(self, task: CrossValidationTask, budget: int) -> None:
        self.task, self.budget, self.fits = task, budget, 0
        self.results: list[tuple[int, float, dict[str, Any]]] = []

    @property
    def n_steps(self) -> int:
        return N_FOLDS

    def measure(self, params: dict[str, Any], fold: int) -> Measurement:
        self.fits += 1
        return Measurement(self.task.score(params, fold), seconds=0)

    def check(self) -> None:
        if self.fits >= self.budget:
            raise OutOfFitsError

    def note(self, score: float | None, params: dict[str, Any]) -> None:
        if score is not None:
            self.results.append((self.fits, score, params))


class Lockstep(InProcess):
    """Several workers whose fits all take one tick, so that folds run ahead as in the pool.

    A fold that has started is always fitted and paid for, even if it is then dropped.
    """

    def __init__(self, work: Any, size: int) -> None:
        super().__init__(work)
        self._size = size
        self._dropped: set[Hashable] = set()

    @property
    def idle(self) -> int:
        return super().idle + self._size - 1

    def abandon(self, key: Hashable) -> None:
        self._dropped.add(key)

    def collect(self, seconds: float) -> list[tuple[Any, Any]]:
        return [(key, result) for key, result in super().collect(0) if key not in self._dropped]


def run_swarm(tally: Tally, method: str, seed: int) -> None:
    is_guided = method == "swarm"
    plan = make_plan(tally.task.space, seed=seed, swarm={"guide": is_guided}, window=WINDOW)
    hooks = loop.Hooks(lambda trial: tally.note(trial.score, trial.params), on_tick=tally.check)
    loop.run(StudyState(plan), tally, Lockstep(tally, _WORKERS), prunes=is_guided, hooks=hooks)


def run_optuna(tally: Tally, method: str, seed: int) -> None:
    study = peers.optuna_study(method, seed)
    while True:
        trial = study.ask()
        params, scores = peers.suggest(trial, tally.task.space), []
        for fold in range(N_FOLDS):
            tally.check()
            scores.append(tally.measure(params, fold).score)
            trial.report(scores[-1], fold)
            if fold < N_FOLDS - 1 and trial.should_prune():
                # Optuna's advice is to tell the partial mean, which must not pass for the best.
                study.tell(trial, min(fmean(scores), study.best_value - 1e-9))
                break
        else:
            study.tell(trial, fmean(scores))
            tally.note(fmean(scores), params)


def run_randomized(tally: Tally, seed: int) -> None:
    task = tally.task
    search = RandomizedSearchCV(
        task.estimator,
        peers.distributions(task.space),
        n_iter=tally.budget // N_FOLDS,
        scoring=task.metric,
        cv=task.folds(),
        refit=False,
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        results = search.fit(task.X, task.y).cv_results_
    folds = np.fmax([results[f"split{fold}_test_score"] for fold in range(N_FOLDS)], WORST_SCORE)
    for score, params in zip(folds.mean(axis=0).tolist(), results["params"], strict=True):
        tally.fits += N_FOLDS
        tally.note(score, params)


def search_scores(method: str, name: str, seed: int, budget: int, shared: Path) -> dict[str, Any]:
    """The best score after each fit, and the winner's score on folds that the search never saw."""
    tally = Tally(load_task(name, shared), budget)
    with suppress(OutOfFitsError):
        if method == "RandomizedSearchCV":
            run_randomized(tally, seed)
        else:
            (run_swarm if method.startswith("swarm") else run_optuna)(tally, method, seed)
    paid = [result for result in tally.results if result[0] <= budget]
    so_far = np.full(budget, WORST_SCORE)
    for fits, score, _ in paid:
        so_far[fits - 1 :] = np.maximum(so_far[fits - 1 :], score)
    winner = max(paid, key=lambda result: result[1])[2]
    fresh = [
        tally.task.score(winner, k, seed) for seed in _FRESH_FOLD_SEEDS for k in range(N_FOLDS)
    ]
    return {"so_far": so_far.tolist(), "fresh": fmean(fresh), "scores": [r[1] for r in paid]}


def own_landmarks(task: str, results: dict[str, dict[tuple[str, int], Any]]) -> dict[str, float]:
    """For a task that has none on file: the best of these runs, and a tenth of the random ones."""

    def scores(method: str) -> list[float]:
        runs = [run for (name, _), run in results[method].items() if name == task]
        return [score for run in runs for score in run["scores"]]

    best = max(max(scores(method)) for method in results)
    return {"best": best, "top_tenth": float(np.quantile(scores("RandomizedSearchCV"), 0.9))}


def main() -> None:
    parser = harness.quality_parser(__doc__, SEEDS)
    parser.add_argument("--budget", type=int, default=500, help="fits")
    parser.add_argument("--further", action="store_true", help="six other tasks")
    options = parser.parse_args()
    if options.further and "RandomizedSearchCV" not in options.methods:
        parser.error(
            "--further needs RandomizedSearchCV among the methods, for the scale of regret"
        )
    tasks = options.tasks or list(FURTHER_TASKS if options.further else TASKS)
    results = harness.run_all(search_scores, harness.grid(tasks, SEEDS, options), options)
    if options.further:
        landmarks = {task: own_landmarks(task, results) for task in tasks}
    else:
        landmarks = json.loads((options.shared / "landmarks.json").read_text())["live"]
    best = np.array([landmarks[task]["best"] for task in tasks])[:, None]
    scale = best - np.array([landmarks[task]["top_tenth"] for task in tasks])[:, None]
    regrets, fresh = {}, []
    for method, runs in results.items():
        so_far, again = (
            harness.by_task_and_seed({key: run[part] for key, run in runs.items()})
            for part in ("so_far", "fresh")
        )
        regrets[method] = np.minimum(2, (best[..., None] - so_far) / scale[..., None])
        fresh.append([method, harness.mean_and_error((best - again) / scale)])
    marks = [options.budget // 4, options.budget // 2, options.budget]
    harness.report_regret(regrets, tasks, marks, "fits", options.plot)
    harness.print_table(["Method", "The winner's regret on fresh folds"], fresh)


if __name__ == "__main__":
    main()
