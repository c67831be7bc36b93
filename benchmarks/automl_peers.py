"""Fits AutoGluon or FLAML once, for `benchmarks.unseen_rows` and `benchmarks.own_metrics`.

They need pandas 2, so this runs in an environment of their own and imports nothing of ours:

    python automl_peers.py METHOD SECONDS TARGET METRIC FOLDER

It reads train.csv and test.csv in the folder, and writes predictions.csv and costs.json there.
"""

import json
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

Predict = Callable[[pd.DataFrame], pd.DataFrame]
Fitted = tuple[Predict, Callable[[], int]]
"""How it predicts, and how to learn its size in bytes."""

_AUTOGLUON_METRICS = {"roc_auc": "roc_auc", "neg_log_loss": "log_loss", "r2": "rmse"}
_KINDS = {"roc_auc": "binary", "pinball": "quantile"}
_KINDS |= dict.fromkeys(["neg_log_loss", "quadratic_kappa"], "multiclass")
_BEST_QUALITY = {
    "presets": "best_quality",
    "dynamic_stacking": False,
    "num_stack_levels": 0,
    "ag_args_ensemble": {"fold_fitting_strategy": "sequential_local"},
}


def autogluon(
    train: pd.DataFrame, target: str, metric: str, seconds: float, folder: Path, is_best: bool
) -> Fitted:
    from autogluon.tabular import TabularPredictor

    kind, name = _KINDS.get(metric, "regression"), _AUTOGLUON_METRICS.get(metric, metric)
    levels = {"quantile_levels": [0.9]} if kind == "quantile" else {}
    predictor = TabularPredictor(target, kind, name, str(folder / "model"), verbosity=0, **levels)
    predictor.fit(train, time_limit=seconds, num_cpus=2, **(_BEST_QUALITY if is_best else {}))

    def size() -> int:
        predictor.delete_models(models_to_keep="best")
        predictor.save_space()
        return int(predictor.disk_usage())

    if metric in ("roc_auc", "neg_log_loss"):
        return predictor.predict_proba, size
    return lambda rows: pd.DataFrame(predictor.predict(rows)), size


def flaml(train: pd.DataFrame, target: str, metric: str, seconds: float) -> Fitted:
    from flaml import AutoML

    automl = AutoML()
    automl.fit(
        dataframe=train,
        label=target,
        task="regression" if metric == "r2" else "classification",
        metric=_AUTOGLUON_METRICS[metric],
        time_budget=seconds,
        n_jobs=2,
        verbose=0,
    )

    def predict(rows: pd.DataFrame) -> pd.DataFrame:
        if metric == "r2":
            return pd.DataFrame(automl.predict(rows))
        return pd.DataFrame(automl.predict_proba(rows), columns=automl.classes_)

    return predict, lambda: len(pickle.dumps(automl.model))


def main(method: str, seconds: float, target: str, metric: str, folder: Path) -> None:
    train, test = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    start = time.perf_counter()
    if method == "flaml":
        predict, size = flaml(train, target, metric, seconds)
    else:
        predict, size = autogluon(train, target, metric, seconds, folder, method.endswith("best"))
    costs = {"seconds": time.perf_counter() - start}
    predict(test).to_csv(folder / "predictions.csv", index=False)
    many = test.sample(10_000, replace=True, random_state=0, ignore_index=True)
    start = time.perf_counter()
    predict(many)
    costs |= {"predict_seconds": time.perf_counter() - start, "bytes": size()}
    (folder / "costs.json").write_text(json.dumps(costs))


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]), sys.argv[3], sys.argv[4], Path(sys.argv[5]))
