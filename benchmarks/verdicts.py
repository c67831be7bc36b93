"""Whether the verdict can be trusted: its claims on noise, and its interval against the truth."""

from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, parallel_config

from benchmarks import harness
from tuner import Study
from tuner.evaluation.loop import RunLoop
from tuner.evaluation.workers import InProcess
from tuner.jobs.create import TableFile, draft_job
from tuner.jobs.finish import Finisher
from tuner.jobs.problem import Problem
from tuner.jobs.settings import TuneSettings
from tuner.jobs.work import TableWork
from tuner.models.splits import Partition
from tuner.models.verdict import Verdict
from tuner.tables.options import ReadingOptions

_ROWS, _TRUTH_ROWS, _GROUP_ROWS = 500, 20_000, 5
CASES: dict[str, dict[str, Any]] = {
    "accuracy": {"model": "knn"},
    "roc_auc": {"model": "tree"},
    "r2": {"model": "svm"},
    "r2, grouped": {"model": "tree", "group": "group"},
}


def synthetic(case: str, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    group = np.arange(rows) // (_GROUP_ROWS if "grouped" in case else 1)
    X = rng.normal(size=(rows, 5))[group] + 0.3 * rng.normal(size=(rows, 5))
    y = (
        X[:, 0]
        + X[:, 1] * X[:, 2]
        + 0.7 * rng.normal(size=rows)[group]
        + 0.3 * rng.normal(size=rows)
    )
    table = pd.DataFrame(X, columns=list("abcde"))
    table["y"] = {"accuracy": y > 0, "roc_auc": y > 1.6}.get(case, y)
    return table.assign(group=group) if "grouped" in case else table


def tune(
    table: pd.DataFrame, **settings: Any
) -> tuple[Verdict, TableWork, Problem, dict[str, Any]]:
    """A job as the runner does it, without its database and its processes."""
    file = TableFile.read("table.csv", table.to_csv(index=False).encode(), ReadingOptions())
    draft = draft_job(file, TuneSettings(target="y", **settings))
    problem = Problem.restore(
        file.table, draft["settings"], Partition.from_bytes(draft["split"]), settings["seed"]
    )
    study, work = Study.from_plan(draft["plan"]), TableWork(problem, file)
    RunLoop(study, InProcess(work), len(work.splits)).run()
    assert study.best
    verdict = (
        Finisher(problem, 1, None, uses=0)
        .finish(InProcess(work), study.best, np.inf, lambda: None)
        .verdict
    )
    assert verdict
    return verdict, work, problem, study.best.params


def on_noise(seed: int, trials: int) -> tuple[bool, bool]:
    """Whether a gain was claimed, and whether the interval alone lay above zero."""
    rng = np.random.default_rng(seed)
    table = synthetic("accuracy", _ROWS, rng).assign(y=rng.permutation(_ROWS) % 2)
    verdict = tune(table, model=["knn", "tree", "svm"][seed % 3], n_trials=trials, seed=seed)[0]
    return verdict.conclusion == "gain", verdict.gain_low > 0


def covers_truth(case: str, seed: int, trials: int) -> tuple[bool, bool]:
    """Whether the interval holds the same two models' gain on many fresh rows, and claims one."""
    rng = np.random.default_rng(seed)
    settings = CASES[case] | {"metric": case.partition(",")[0], "n_trials": trials, "seed": seed}
    verdict, work, problem, best = tune(synthetic(case, _ROWS, rng), **settings)
    fresh, split = synthetic(case, _TRUTH_ROWS, rng), problem.partition.verdict_split()
    assert split
    with work.callers_settings():
        models = [
            work.configured(params).fit(work.X.iloc[split[0]], work.y[split[0]])
            for params in (best, {})
        ]
        tuned, default = (
            work.scorer(model, fresh[list(work.X)], fresh["y"] * 1) for model in models
        )
    return verdict.gain_low <= tuned - default <= verdict.gain_high, verdict.conclusion == "gain"


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--tables", type=int, default=100)
    parser.add_argument("--trials", type=int, default=12)
    options = parser.parse_args()
    with parallel_config("loky", inner_max_num_threads=1), Parallel(-1) as parallel:
        claims = np.sum(
            parallel(delayed(on_noise)(s, options.trials) for s in range(options.tables)), axis=0
        )
        harness.print_table(
            ["Random labelings", "Gains claimed", "Intervals above zero"],
            [[options.tables, *claims]],
        )
        seeds, rows = range(max(1, options.tables // 2)), []
        for case in CASES:
            shares = np.mean(
                parallel(delayed(covers_truth)(case, s, options.trials) for s in seeds), axis=0
            )
            rows.append(
                [case, CASES[case]["model"], len(seeds), *(f"{share:.0%}" for share in shares)]
            )
    harness.print_table(
        ["Metric", "Model", "Tables", "Interval holds the true gain", "Gain claimed"], rows
    )


if __name__ == "__main__":
    main()
