"""How well 90% intervals hold on the open regression tables, beside MAPIE's around LightGBM.

Each table is split at random, several times. Coverage is measured on the third that no method saw,
in all and in each tenth of the method's own predictions.
"""

import json
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor, SplitConformalRegressor
from sklearn.model_selection import train_test_split

import tuner
from benchmarks import harness
from tuner.engine.arrays import Array

_LEVEL = 0.9
Method = Callable[[pd.DataFrame, pd.DataFrame, str], tuple[Array, Array]]
"""From the known rows, the new rows and the target to the predictions and their ends."""


def ours(trials: int, seed: int) -> Method:
    def method(known: pd.DataFrame, new: pd.DataFrame, target: str) -> tuple[Array, Array]:
        settings = {"task": "regression", "n_trials": trials, "seed": seed}
        model = tuner.tune(known, target, progress=False, **settings).model  # type: ignore[arg-type]
        return model.predict(new), model.predict_interval(new, _LEVEL)

    return method


def mapie(by_quantiles: bool, seed: int) -> Method:
    def method(known: pd.DataFrame, new: pd.DataFrame, target: str) -> tuple[Array, Array]:
        columns = pd.concat([known, new]).drop(columns=target)
        for name in columns.select_dtypes(exclude="number"):
            columns[name] = pd.factorize(columns[name], sort=True)[0]
        X, X_new = np.split(columns.to_numpy(float), [len(known)])
        X_fit, X_held, y_fit, y_held = train_test_split(
            X, known[target].to_numpy(float), test_size=0.2, random_state=seed
        )
        if by_quantiles:
            boosting = LGBMRegressor(objective="quantile", alpha=0.5, verbose=-1, n_jobs=1)
            peer = ConformalizedQuantileRegressor(boosting, confidence_level=_LEVEL)
        else:
            boosting = LGBMRegressor(verbose=-1, n_jobs=1)
            peer = SplitConformalRegressor(boosting, confidence_level=_LEVEL, prefit=False)
        peer.fit(X_fit, y_fit).conformalize(X_held, y_held)
        predictions, ends = peer.predict_interval(X_new)
        return predictions, ends[:, :, 0]

    return method


def measured(truth: Array, predictions: Array, ends: Array) -> list[float]:
    """The coverage in all, that of the worst tenth, and the mean width."""
    is_held = (ends[:, 0] <= truth) & (truth <= ends[:, 1])
    tenths = np.array_split(np.argsort(predictions, kind="stable"), 10)
    return [is_held.mean(), min(is_held[rows].mean() for rows in tenths), np.diff(ends).mean()]


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--tasks", nargs="+", help="default: all regressions")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--splits", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks, lines = json.loads((options.shared / "tables" / "tasks.json").read_text()), []
    for name in options.tasks or [name for name in tasks if tasks[name]["metric"] == "r2"]:
        target = tasks[name]["target"]
        table = pd.read_csv(options.shared / "tables" / f"{name}.csv").dropna(subset=target)
        found: dict[str, list[list[float]]] = {}
        for seed in range(options.splits):
            known, new = train_test_split(table, test_size=1 / 3, random_state=seed)
            methods = {
                "swarm-tuner": ours(options.trials, seed),
                "MAPIE, one width": mapie(False, seed),
                "MAPIE, quantiles": mapie(True, seed),
            }
            for label, method in methods.items():
                figures = measured(new[target].to_numpy(float), *method(known, new, target))
                found.setdefault(label, []).append(figures)
        for label, splits in found.items():
            held, worst, width = np.mean(splits, axis=0)
            lines.append([name, label, f"{held:.3f}", f"{worst:.3f}", f"{width:.5g}"])
    harness.print_table(["Table", "Method", "Coverage", "Worst tenth", "Mean width"], lines)


if __name__ == "__main__":
    main()
