"""What `learn_from` gains: on the surrogates, on real cross-validation, and what a step costs.

Each task learns from studies of the other tasks that have its space.
"""

import json
import subprocess
import sys
import time
import warnings
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from benchmarks import cv_tasks, harness, peers
from benchmarks.yahpo import surrogate_scores
from benchmarks.yahpo_tasks import load_task
from tuner import Float, PSOSearchCV, Study
from tuner.engine.objectives import Direction
from tuner.utils.threads import one_blas_thread

SEEDS = {
    "cold": 8,
    "learn_from": 8,
    "winners first": 8,
    "learn_from, misled": 8,
    "winners first, misled": 2,
    "TPE, winners first": 3,
    "GPSampler, winners first": 1,
}
ESTIMATORS = {"svr": "svr/bike", "tree": "tree/automobile", "boost": "boost/bike"}
"""For each, a task with its estimator and its space."""
TABLES = ["automobile", "bike", "diabetes", "friedman", "concrete", "wine_quality"]
PARTS = ["surrogates", "cross-validation", "steps"]
_ROWS = 400
_FRESH_FOLD_SEEDS = 1, 2, 3


def _searched(name: str, shared: Path, **options: Any) -> Study:
    task = load_task(name, shared)
    study = Study(task.space, **options)
    while trial := study.ask():
        study.tell(trial, task.score(trial.params))
    return study


@cache
def _earlier(name: str, shared: Path, direction: Direction, seed: int, budget: int) -> Study:
    return _searched(name, shared, direction=direction, seed=seed, n_trials=budget)


def scores_with_history(
    method: str, name: str, tasks: list[str], seed: int, budget: int, shared: Path
) -> list[float]:
    """Return the score of each trial. Misleading studies are those that sought the worst."""
    direction: Direction = "minimize" if method.endswith("misled") else "maximize"
    seeds = {task: seed * len(tasks) + index for index, task in enumerate(tasks)}
    others = [task for task in tasks if task != name and task.split("/")[0] == name.split("/")[0]]
    earlier = [_earlier(task, shared, direction, seeds[task], budget) for task in others]
    winners = [study.best.params for study in earlier if study.best]
    if (first_word := method.split(",")[0]) in ("TPE", "GPSampler"):
        task, peer = load_task(name, shared), peers.optuna_study(first_word, seeds[name])
        for params in winners:
            peer.enqueue_trial(params)
        peer.optimize(lambda trial: task.score(peers.suggest(trial, task.space)), n_trials=budget)
        return [trial.value or 0.0 for trial in peer.trials]
    if method == "cold":
        study = _earlier(name, shared, direction, seeds[name], budget)
    else:
        known = {"learn_from": earlier} if first_word == "learn_from" else {"warm_start": winners}
        study = _searched(name, shared, seed=seeds[name], n_trials=budget, **known)
    return [trial.score or 0.0 for trial in study.trials]


def surrogates(
    methods: list[str], seeds: int | None, every: int, budget: int, shared: Path
) -> None:
    """Print each method's regret, beside that of `learn_from` on the same runs."""
    landmarks = json.loads((shared / "landmarks.json").read_text())["yahpo"]
    tasks, marks, rows = list(landmarks), [budget // 5, budget // 2, budget * 3 // 5, budget], []

    def regret(method: str, names: list[str], n_seeds: int) -> harness.Array:
        scores = [[run(method, name, seed) for seed in range(n_seeds)] for name in names]
        so_far = np.maximum.accumulate(scores, axis=2)
        regrets = harness.surrogate_regret(so_far, [landmarks[name] for name in names])
        return regrets[:, :, np.subtract(marks, 1)]

    @cache
    def run(method: str, name: str, seed: int) -> list[float]:
        return scores_with_history(method, name, tasks, seed, budget, shared)

    for method in methods:
        names, n_seeds = tasks[:: every if "GPSampler" in method else 1], seeds or SEEDS[method]
        theirs, ours = regret(method, names, n_seeds), regret("learn_from", names, n_seeds)
        cells = [harness.mean_and_error(theirs[:, :, mark]) for mark in range(len(marks))]
        same_runs = " / ".join(f"{ours[:, :, mark].mean():.3f}" for mark in (0, 1))
        rows.append([method, len(names), n_seeds, *cells, same_runs])
    beside = f"learn_from on the same runs, at {marks[0]} / {marks[1]}"
    harness.print_table(["Regret", "Tasks", "Seeds", *(f"{m} trials" for m in marks), beside], rows)


def _table(name: str, shared: Path) -> tuple[Any, Any]:
    if name not in ("concrete", "wine_quality"):
        return cv_tasks.load_data(name, shared)
    task = json.loads((shared / "tables" / "tasks.json").read_text())[name]
    table = pd.read_csv(shared / "tables" / f"{name}.csv").sample(_ROWS, random_state=0)
    X = table.drop(columns=task["target"]).select_dtypes("number")
    return scale(X), scale(table[task["target"]])


def _fitted(task: cv_tasks.CrossValidationTask, **options: Any) -> PSOSearchCV:
    cv = KFold(cv_tasks.N_FOLDS, shuffle=True, random_state=0)
    search = PSOSearchCV(task.estimator, task.space, scoring=task.metric, cv=cv, refit=False)
    with warnings.catch_warnings(action="ignore"):
        search.set_params(**options).fit(task.X, task.y)
    return search


def _fits(search: PSOSearchCV) -> harness.Array:
    """Return the fits that were made by the end of each trial."""
    return np.cumsum([max(1.0, len(trial.folds)) for trial in search.study_.trials])


def _fresh_score(task: cv_tasks.CrossValidationTask, search: PSOSearchCV, fits: float) -> float:
    """Score on other folds the best trial that the search had after so many fits."""
    within = search.study_.trials[: max(1, int(np.sum(_fits(search) <= fits)))]
    best = max(within, key=search.study_.plan.objectives.merit_of)
    folds = range(cv_tasks.N_FOLDS)
    return fmean(task.score(best.params, k, seed) for seed in _FRESH_FOLD_SEEDS for k in folds)


def cross_validation(
    estimators: list[str], tables: list[str], seeds: int, budget: int, shared: Path
) -> None:
    """Print the R² on fresh folds of a cold search, and of both kinds after a quarter of it."""
    results: dict[str, list[list[float]]] = {estimator: [] for estimator in estimators}
    for estimator in estimators:
        model, space, *_ = (cv_tasks.TASKS | cv_tasks.FURTHER_TASKS)[ESTIMATORS[estimator]]
        tasks = [
            cv_tasks.CrossValidationTask(model, space, *_table(t, shared), "r2") for t in tables
        ]
        for first in range(0, seeds * len(tasks), len(tasks)):
            cold = [_fitted(t, n_iter=budget, random_state=first + i) for i, t in enumerate(tasks)]
            for task, own in zip(tasks, cold, strict=True):
                fits, others = _fits(own)[-1], [each for each in cold if each is not own]
                options = {"n_iter": budget // 2, "random_state": own.random_state}
                learned = _fitted(task, learn_from=others, **options)
                runs = (own, fits), (own, fits / 4), (learned, fits / 4)
                results[estimator].append([fits, *(_fresh_score(task, *run) for run in runs)])
    rows = []
    for name, listed in (results | {"all": sum(results.values(), [])}).items():  # noqa: RUF017
        fits, *scores = np.transpose(listed)
        gaps = scores[2] - scores[0]
        gap = f"{gaps.mean():+.4f} ± {gaps.std(ddof=1) / np.sqrt(len(gaps)):.4f}"
        rows.append(
            [name, len(gaps), f"{fits.mean():.0f}", *(f"{s.mean():.4f}" for s in scores), gap]
        )
    header = ["R² on fresh folds", "Runs", "Cold fits", "Cold", "Cold, a quarter"]
    harness.print_table([*header, "learn_from, a quarter", "Less cold"], rows)


def steps(seeds: int, budget: int) -> None:
    """Print the CPU time of an ask and a tell, with twenty long earlier studies and with none."""
    space = {f"x{axis}": Float(0, 1) for axis in range(8)}

    def timed(centre: float, **options: Any) -> tuple[Study, float, float]:
        start = time.process_time()
        study, ready = Study(space, **options), time.process_time()
        while trial := study.ask():
            study.tell(trial, -sum((x - centre) ** 2 for x in trial.params.values()))
        return study, ready - start, (time.process_time() - ready) / study.trials_done

    classic = {"n_trials": 20 * budget, "swarm": {"guide": False}}
    earlier = [timed(0.2 + seed / 100, seed=seed, **classic)[0] for seed in range(20)]
    rows = []
    for n_trials in (budget // 2, budget, 4 * budget):
        runs = [
            [
                timed(0.3, seed=seed, n_trials=n_trials, learn_from=each)[1:]
                for each in ([], earlier)
            ]
            for seed in range(seeds)
        ]
        (_, cold), (setup, step) = np.median(runs, axis=0)
        times = f"{cold * 1e3:.1f} ms", f"{step * 1e3:.1f} ms", f"{step / cold:.2f}"
        rows.append([n_trials, *times, f"{setup:.2f} s"])
    with_earlier = f"With 20 studies of {20 * budget:,} trials"
    harness.print_table(["Trials", "A cold step", with_earlier, "Ratio", "Taking them"], rows)


def same_trials(checkout: Path, budget: int, shared: Path) -> None:
    """Print on how many tasks a study without `learn_from` scores as in another checkout."""
    tasks = list(json.loads((shared / "landmarks.json").read_text())["yahpo"])
    program = (
        "import json, pathlib, sys; from benchmarks.yahpo import surrogate_scores as run; "
        "budget, shared, *tasks = sys.argv[1:]; "
        "print(json.dumps([run('swarm', t, 0, int(budget), pathlib.Path(shared)) for t in tasks]))"
    )
    command = [sys.executable, "-c", program, str(budget), str(shared.resolve()), *tasks]
    theirs = json.loads(subprocess.check_output(command, cwd=checkout))
    ours = [surrogate_scores("swarm", task, 0, budget, shared) for task in tasks]
    same = sum(one == other for one, other in zip(ours, theirs, strict=True))
    print(f"Without learn_from, {same} of {len(tasks)} tasks have the same trials as there.")


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--methods", nargs="+", choices=list(SEEDS), default=list(SEEDS))
    parser.add_argument("--estimators", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--seeds", type=int, help="default: each measure's own number")
    parser.add_argument("--budget", type=int, default=50, help="trials")
    parser.add_argument("--gp-every", type=int, default=3, help="GPSampler runs on every nth task")
    parser.add_argument("--against", type=Path, help="a checkout whose cold trials should be ours")
    options = parser.parse_args()
    budget, shared = options.budget, options.shared
    with one_blas_thread():
        if "surrogates" in options.parts:
            surrogates(options.methods, options.seeds, options.gp_every, budget, shared)
        if "cross-validation" in options.parts:
            cross_validation(options.estimators, options.tables, options.seeds or 2, budget, shared)
        if "steps" in options.parts:
            steps(options.seeds or 5, budget)
    if options.against:
        same_trials(options.against, budget, shared)


if __name__ == "__main__":
    main()
