"""On the open tables: how soon `from_job` reaches the earlier quality.

A table's first half is last month's. This month has the first three quarters, and the last quarter
is new to both. Rows are in time order where the table has one, and else shuffled.
"""

import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

import tuner
from benchmarks import harness
from tuner.models.delivered import TableRegressor

_IN_TIME_ORDER = {"bike_hourly"}


def error(result: tuner.TuneResult, rows: pd.DataFrame, target: str) -> float:
    model = result.model
    if isinstance(model, TableRegressor):
        return float(root_mean_squared_error(rows[target], model.predict(rows)))
    labels = range(len(model.classes_))
    return float(log_loss(model.codes_of(rows[target]), model.predict_proba(rows), labels=labels))


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", help="default: all")
    parser.add_argument("--trials", type=int, default=60, help="of the earlier job")
    parser.add_argument("--rows", type=int, default=4000, help="of each table, at most")
    options = parser.parse_args()
    folder: Path = options.shared / "tables"
    tasks, few = json.loads((folder / "tasks.json").read_text()), math.ceil(options.trials / 4)
    ratios = {}
    for name in options.tasks or tasks:
        target, table = tasks[name]["target"], pd.read_csv(folder / f"{name}.csv")
        table = table.dropna(subset=target)
        if name in _IN_TIME_ORDER:
            table = table[:: 1 + len(table) // options.rows]
        else:
            table = table.sample(min(len(table), options.rows), random_state=0)
        half, most = len(table) // 2, len(table) * 3 // 4
        new, metric = table[most:], tasks[name]["metric"]
        old = tuner.tune(
            table[:half], target, metric=metric, n_trials=options.trials, seed=0, progress=False
        )
        renewed = tuner.tune(table[:most], from_job=old, n_trials=few, progress=False)
        cold = tuner.tune(table[:most], target, metric=metric, n_trials=few, seed=0, progress=False)
        errors = [error(each, new, target) for each in (old, renewed, cold)]
        ratios[name] = np.array(errors[1:]) / errors[0]
    ratios["geometric mean"] = np.exp(np.log(list(ratios.values())).mean(axis=0))
    harness.print_table(
        ["Error over the earlier model's", f"From it, {few} trials", f"Afresh, {few} trials"],
        [[name, *(f"{each:.3f}" for each in pair)] for name, pair in ratios.items()],
    )


if __name__ == "__main__":
    main()
