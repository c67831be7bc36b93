"""Whether the verdict can be trusted: its claims on noise, and its interval against the truth."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from benchmarks import harness
from tuner.models.rows import Rows
from tuner.study.state import StudyState
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import read_table
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.job import run_steps
from tuner.tuning.out_of_fold import InMemory
from tuner.tuning.preparation.splits import HELD_OUT, UNUSED, Partition
from tuner.tuning.prepare import prepare
from tuner.tuning.prepared import Prepared
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.scores import Verdict
from tuner.tuning.settings import TuneSettings
from tuner.workers.calls import InProcess

_TRUTH_ROWS, _GROUP_ROWS = 10_000, 5


@dataclass(frozen=True)
class Case:
    metric: str
    model: str
    rows: int
    cut: float | None = None
    """Above this the target is the positive class: 0 for half of the rows, 1.6 for a sixth."""
    is_grouped: bool = False

    def table(self, rows: int, rng: np.random.Generator) -> pd.DataFrame:
        group = np.arange(rows) // (_GROUP_ROWS if self.is_grouped else 1)
        X = rng.normal(size=(rows, 5))[group] + 0.3 * rng.normal(size=(rows, 5))
        noise = 0.7 * rng.normal(size=rows)[group] + 0.3 * rng.normal(size=rows)
        y = X[:, 0] + X[:, 1] * X[:, 2] + noise
        table = pd.DataFrame(X, columns=list("abcde"))
        table["y"] = y if self.cut is None else y > self.cut
        return table.assign(group=group) if self.is_grouped else table


CASES = [
    Case("accuracy", "knn", 500, cut=0),
    Case("roc_auc", "tree", 500, cut=1.6),
    Case("f1", "svm", 500, cut=1.6),
    Case("neg_log_loss", "knn", 500, cut=0),
    Case("r2", "svm", 500),
    Case("r2", "tree", 500, is_grouped=True),
    Case("accuracy", "knn", 150, cut=0),
    Case("roc_auc", "tree", 150, cut=1.6),
    Case("r2", "svm", 100),
    Case("r2", "linear", 50),
    Case("accuracy", "auto", 500, cut=0),
    Case("r2", "auto", 500),
]


def search(table: pd.DataFrame, **settings: Any) -> tuple[Prepared, StudyState, InMemory, Verdict]:
    """Run a job in this process."""
    typed = read_table(Source(table.to_csv(index=False).encode(), ReadingOptions()))
    prepared = prepare(typed, TuneSettings(target="y", **settings))
    study, storage = StudyState(prepared.plan), InMemory()
    return prepared, study, storage, verdict_of(prepared, study, storage)


def verdict_of(prepared: Prepared, study: StudyState, storage: InMemory) -> Verdict:
    workers, began = InProcess(TableEvaluator(prepared)), time.monotonic()
    result = run_steps(prepared, study, workers, storage, None, Resources(), Listener(), began)
    assert result
    assert result.verdict
    return result.verdict


def with_fresh_rows(prepared: Prepared, fresh: pd.DataFrame) -> Prepared:
    """The same training rows and folds, with these rows held out in place of any others."""
    old, rows = prepared.partition, prepared.rows
    roles = np.r_[np.where(old.roles == HELD_OUT, UNUSED, old.roles), [HELD_OUT] * len(fresh)]
    groups = np.r_[old.groups, [-1] * len(fresh)] if len(old.groups) else old.groups
    X = pd.concat([rows.X, fresh[list(rows.X)]], ignore_index=True)
    return replace(
        prepared,
        rows=Rows(X, np.r_[rows.y, fresh["y"].to_numpy(rows.y.dtype)]),
        file_positions=np.arange(len(X)),
        partition=Partition(roles, (np.arange(len(fresh)) % 3).astype(np.int8), groups, False),
        setup=prepared.setup.model_copy(update={"is_nested": False, "doubts": {}}),
    )


def on_noise(rows: int, seed: int, trials: int) -> tuple[bool, bool]:
    """Whether a gain was claimed, and whether the interval alone lay above zero."""
    rng = np.random.default_rng(seed)
    table = CASES[0].table(rows, rng).assign(y=rng.permutation(rows) % 2)
    model = ["knn", "tree", "svm"][seed % 3]
    verdict = search(table, model=model, n_trials=trials, seed=seed)[-1]
    return verdict.conclusion == "gain", verdict.gain_low > 0


def covers_truth(case: Case, seed: int, trials: int) -> tuple[bool, bool]:
    """Whether the interval holds the gain on many fresh rows, and whether it claims one.

    That gain is of the two models that were judged or, after nested cross-validation, of the
    delivered model over the default fitted on the same rows.
    """
    rng, group = np.random.default_rng(seed), "group" if case.is_grouped else None
    settings = {"model": case.model, "metric": case.metric, "group": group, "n_trials": trials}
    prepared, study, storage, verdict = search(case.table(case.rows, rng), seed=seed, **settings)
    truth = verdict_of(with_fresh_rows(prepared, case.table(_TRUTH_ROWS, rng)), study, storage)
    gain = truth.tuned - truth.default
    return verdict.gain_low <= gain <= verdict.gain_high, verdict.conclusion == "gain"


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--models", nargs="+", help="default: those of every case")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    seeds, trials = range(options.first_seed, options.first_seed + options.tables), options.trials
    with parallel_config("loky", inner_max_num_threads=1), Parallel(options.jobs) as parallel:
        rows = []
        for case in (each for each in CASES if each.model in (options.models or [each.model])):
            held, claimed = np.sum(
                parallel(delayed(covers_truth)(case, s, trials) for s in seeds), 0
            )
            name = case.metric + ", grouped" * case.is_grouped
            rows.append([name, case.model, case.rows, f"{held} of {len(seeds)}", claimed])
        harness.print_table(
            ["Metric", "Model", "Rows", "Interval holds the true gain", "Gain claimed"], rows
        )
        some = seeds[: (len(seeds) + 1) // 2]
        rows = [
            [
                size,
                len(some),
                *np.sum(parallel(delayed(on_noise)(size, s, trials) for s in some), 0),
            ]
            for size in (500, 150)
        ]
        harness.print_table(["Rows", "Random labelings", "Gains claimed", "Above zero"], rows)


if __name__ == "__main__":
    main()
