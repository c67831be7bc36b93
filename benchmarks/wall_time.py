"""Wall time beside RandomizedSearchCV on the same warm workers, and how well the pool is used.

The real tasks' fits are too quick for this, so each sleeps until it has taken `--fit-seconds`.
Scores are real; what is measured beside them is the tuners' own use of time.
"""

import math
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import RandomizedSearchCV
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from benchmarks import harness, peers
from benchmarks.cv_tasks import N_FOLDS, TASKS, CrossValidationTask, load_task
from tuner import PSOSearchCV


class Slowed(BaseEstimator):
    """With a `log`, it keeps its core busy in place of sleeping, and adds a byte for each fit."""

    def __init__(self, model: Any, seconds: float, log: Path | None = None) -> None:
        self.model, self.seconds, self.log = model, seconds, log

    def fit(self, X: Any, y: Any) -> "Slowed":
        end = time.perf_counter() + self.seconds
        self.model_ = clone(self.model).fit(X, y)
        if hasattr(self.model_, "classes_"):
            self.classes_ = self.model_.classes_
        while (left := end - time.perf_counter()) > 0:
            time.sleep(0 if self.log else left)
        if self.log:
            with self.log.open("ab") as file:
                file.write(b".")
        return self

    def predict(self, X: Any) -> Any:
        return self.model_.predict(X)

    @available_if(lambda self: hasattr(self.model, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        return self.model_.predict_proba(X)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.model)


def timed(
    kind: Any, task: CrossValidationTask, slowed: Slowed, **options: Any
) -> tuple[Any, float]:
    space = task.space if kind is PSOSearchCV else peers.distributions(task.space)
    space = {f"model__{name}": _prefixed(of) for name, of in space.items()}
    search = kind(slowed, space, scoring=task.metric, cv=task.folds(), refit=False, **options)
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        search.fit(task.X, task.y)
    return search, time.perf_counter() - start


def warm_up(kind: Any, task: CrossValidationTask, slowed: Slowed, **options: Any) -> None:
    """Long enough that a new worker is ready before one that is warm already has done it all."""
    timed(kind, task, slowed, n_iter=8 if kind is PSOSearchCV else 2, **options)


def _prefixed(of: Any) -> Any:
    if not isinstance(of, dict) or "when" not in of:
        return of
    return of | {"when": {f"model__{name}": values for name, values in of["when"].items()}}


def race(task: CrossValidationTask, seconds: float, trials: int, seed: int) -> tuple[float, float]:
    """RandomizedSearchCV's time for its trials, and ours to reach its score within that time."""
    slowed, both = Slowed(task.estimator, seconds), {"n_jobs": 2, "random_state": seed}
    for kind in (RandomizedSearchCV, PSOSearchCV):
        warm_up(kind, task, slowed, **both)
    theirs, their_time = timed(RandomizedSearchCV, task, slowed, n_iter=trials, **both)
    goal = theirs.best_score_ - 1e-12
    ours, our_time = timed(
        PSOSearchCV,
        task,
        slowed,
        n_iter=None,
        time_budget=their_time,
        swarm={"target_score": goal},
        **both,
    )
    return their_time, our_time if ours.best_score_ >= goal else math.inf


def pool_use(task: CrossValidationTask, seconds: float, trials: int) -> list[list[Any]]:
    rows, alone = [], 0.0
    for workers in (1, 2):
        options = {"n_jobs": workers, "trial_timeout": 600, "random_state": 0}  # so in the pool
        warm_up(PSOSearchCV, task, Slowed(task.estimator, seconds), **options)
        with tempfile.NamedTemporaryFile() as log:
            slowed = Slowed(task.estimator, seconds, Path(log.name))
            search, wall = timed(PSOSearchCV, task, slowed, n_iter=trials, **options)
            fits = len(log.read())
        counted = sum(len(trial.folds) for trial in search.study_.trials)
        counted_seconds = sum(trial.seconds for trial in search.study_.trials)
        # A dropped fold's scoring is not on record, so it counts as time outside fits.
        busy, alone = counted_seconds + (fits - counted) * seconds, alone or wall
        shares = f"{1 - busy / workers / wall:.1%}", f"{1 - counted / fits:.1%}"
        rows.append([workers, f"{wall:.1f}", f"{alone / wall:.2f}", *shares])
    return rows


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--fit-seconds", type=float, default=0.2)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()

    rows, ratios = [], []
    for name in options.tasks:
        for seed in range(options.seeds):
            theirs, ours = race(
                load_task(name, options.shared), options.fit_seconds, options.trials, seed
            )
            ratios.append(ours / theirs)
            rows.append([name, seed, f"{theirs:.1f}", f"{ours:.1f}", f"{ratios[-1]:.2f}"])
    if rows:
        header = [
            "Task",
            "Seed",
            f"RandomizedSearchCV, {options.trials * N_FOLDS} fits, s",
            "Ours, s",
            "Ratio",
        ]
        harness.print_table(header, [*rows, ["median", "", "", "", f"{np.median(ratios):.2f}"]])
    use = pool_use(
        load_task("boost/cancer", options.shared), options.fit_seconds, options.trials // 2
    )
    harness.print_table(["Workers", "Seconds", "Speed-up", "Outside fits", "Dropped folds"], use)


if __name__ == "__main__":
    main()
