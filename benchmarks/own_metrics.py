"""The error on unseen rows under each metric, beside a tuned LightGBM and AutoGluon.

LightGBM has the matching objective, and Optuna tunes it by cross-validation with early stopping.
Its threshold or cut points are chosen on its out-of-fold predictions.
"""

import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import optuna
import pandas as pd
from scipy.optimize import minimize
from sklearn import metrics
from sklearn.model_selection import KFold, train_test_split

from benchmarks import harness
from tuner.engine.arrays import Array, Values
from tuner.engine.values import Params

_MISS = 5
"""In the case with costs, a missed row of the rare class costs so many false alarms."""
_MOST_ROWS_FOR_FIVE_FOLDS = 5000

Error = Callable[[Values, Values], float]


def _lacking(score: Error, **options: object) -> Error:
    return lambda y, predicted: 1 - float(score(y, predicted, **options))


def _cost(y: Values, labels: Values) -> float:
    return float(np.mean(_MISS * (y > labels) + (y < labels)))


@dataclass(frozen=True)
class Case:
    table: str
    metric: str
    error: Error
    objective: Params
    autogluon: str | None = None
    """Its name for the metric, if it has one."""

    @property
    def has_labels(self) -> bool:
        return self.objective["objective"] in ("binary", "multiclass") or "kappa" in self.metric


_pinball = partial(metrics.mean_pinball_loss, alpha=0.9)
_tweedie = partial(metrics.mean_tweedie_deviance, power=1.5)
_QUANTILE: Params = {"objective": "quantile", "alpha": 0.9}
_mape, _kappa = metrics.mean_absolute_percentage_error, metrics.cohen_kappa_score
CASES = [
    Case("concrete", "mae", metrics.mean_absolute_error, {"objective": "l1"}, "mae"),
    Case("house_prices", "mape", _mape, {"objective": "mape"}, "mape"),
    Case("bike_hourly", "rmsle", metrics.root_mean_squared_log_error, {"objective": "l2"}),
    Case("bike_hourly", "poisson", metrics.mean_poisson_deviance, {"objective": "poisson"}),
    Case("house_prices", "tweedie:1.5", _tweedie, {"objective": "tweedie"}),
    Case("concrete", "pinball:0.9", _pinball, _QUANTILE, "pinball"),
    Case("bike_hourly", "pinball:0.9", _pinball, _QUANTILE, "pinball"),
    Case(
        "wine_quality",
        "quadratic_kappa",
        _lacking(_kappa, weights="quadratic"),
        {"objective": "l2"},
        "quadratic_kappa",
    ),
    Case("satellite", "kappa", _lacking(_kappa), {"objective": "multiclass", "num_class": 6}),
    Case("income", "fbeta:2", _lacking(metrics.fbeta_score, beta=2), {"objective": "binary"}),
    Case("credit_default", "cost", _cost, {"objective": "binary"}),
]


def split(case: Case, shared: Path, seed: int) -> list[pd.DataFrame]:
    """Return two thirds and a third of the table. Its target is `y`, with any classes from 0."""
    target = json.loads((shared / "tables" / "tasks.json").read_text())[case.table]["target"]
    table = pd.read_csv(shared / "tables" / f"{case.table}.csv").rename(columns={target: "y"})
    if case.has_labels:
        table["y"] = pd.factorize(table["y"], sort=True)[0]
        if table["y"].max() == 1 and table["y"].mean() > 0.5:
            table["y"] = 1 - table["y"]
    classes = table["y"] if case.has_labels else None
    return list(train_test_split(table, test_size=1 / 3, random_state=seed, stratify=classes))


def ours(case: Case, folder: Path, seconds: float, seed: int) -> Values:
    """The time is that of the whole command, from the start of Python to the saved model."""
    command = [sys.executable, "-m", "tuner", "tune", "train.csv", "--target", "y"]
    command += ["--time", str(seconds), "--seed", str(seed), "--workers", "2"]
    is_cost = case.metric == "cost"
    command += ["--costs", f'{{"1": {{"0": {_MISS}}}}}'] if is_cost else ["--metric", case.metric]
    subprocess.run([*command, "--output", "m.joblib"], cwd=folder, check=True, capture_output=True)
    return np.asarray(joblib.load(folder / "m.joblib").predict(pd.read_csv(folder / "test.csv")))


def tuned_lightgbm(case: Case, folder: Path, seconds: float, seed: int) -> Values:
    """The time is that of the search alone. A trial that has begun may end."""
    train, test = pd.read_csv(folder / "train.csv"), pd.read_csv(folder / "test.csv")
    X, y = _as_numbers(pd.concat([train.drop(columns="y"), test])), train["y"].to_numpy()
    known, new, is_log = X[: len(y)], X[len(y) :], case.metric == "rmsle"
    # LightGBM's objective for MAPE takes every target under 1 as 1, and its penalties do not scale.
    unit = 1 if case.has_labels or is_log or case.metric == "mape" else y.mean()
    target = np.log1p(y) if is_log else y / unit
    folds = list(KFold(5, shuffle=True, random_state=seed).split(y))
    folds = folds if len(y) <= _MOST_ROWS_FOR_FIVE_FOLDS else folds[:2]
    scored, fixed = np.concatenate([b for _, b in folds]), {"verbosity": -1, "num_threads": 2}

    def options(params: Params) -> Params:
        return params | case.objective | fixed | {"bagging_freq": 1, "seed": seed}

    def objective(trial: optuna.Trial) -> float:
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.02, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 255, log=True),
            "min_data_in_leaf": trial.suggest_int("min_data_in_leaf", 2, 100, log=True),
            "feature_fraction": trial.suggest_float("feature_fraction", 0.3, 1),
            "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1),
            "lambda_l2": trial.suggest_float("lambda_l2", 1e-6, 30, log=True),
        }
        found = lightgbm.cv(
            options(params),
            lightgbm.Dataset(known, target),
            3000,
            folds,
            callbacks=[lightgbm.early_stopping(40, verbose=False)],
            return_cvbooster=True,
        )
        boosters = found.pop("cvbooster")
        assert isinstance(boosters, lightgbm.CVBooster)
        pairs = zip(boosters.boosters, folds, strict=True)
        trial.set_user_attr("rounds", boosters.best_iteration)
        trial.set_user_attr(
            "held", np.concatenate([m.predict(known.iloc[b]) for m, (_, b) in pairs])
        )
        losses = next(each for each in found.values() if isinstance(each, list))
        return losses[-1]

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial({"learning_rate": 0.1, "num_leaves": 31, "min_data_in_leaf": 20})
    study.optimize(objective, timeout=seconds)
    best = study.best_trial
    rounds = round(1.1 * best.user_attrs["rounds"])
    model = lightgbm.train(options(best.params), lightgbm.Dataset(known, target), rounds)
    values = np.asarray(model.predict(new))
    if case.has_labels:
        return _labels(case, values, best.user_attrs["held"], y[scored])
    return np.asarray(np.expm1(values).clip(0) if is_log else values * unit)


def _as_numbers(X: pd.DataFrame) -> pd.DataFrame:
    for name in X.columns[X.dtypes == "str"]:
        dates = pd.to_datetime(X[name], format="ISO8601", errors="coerce")
        is_date = dates.notna().all()
        X[name] = (dates - dates.min()).dt.days if is_date else X[name].astype("category")
    return X.set_axis([f"x{k}" for k in range(X.shape[1])], axis=1)


def _labels(case: Case, values: Array, held: Array, truth: Values) -> Values:
    """Label the `values` by the cuts that are best for the `held` out-of-fold predictions."""
    if values.ndim == 2:
        return np.asarray(values.argmax(axis=1))
    if case.metric == "cost":
        return (values > 1 / (1 + _MISS)).astype(int)

    def error(cuts: Array) -> float:
        return case.error(truth, np.searchsorted(np.sort(cuts), held))

    if truth.max() == 1:
        cuts = min(np.linspace(0.02, 0.98, 49)[:, None], key=error)
    else:
        by_shares = np.quantile(held, (np.bincount(truth).cumsum() / len(truth))[:-1])
        cuts = minimize(error, by_shares, method="Nelder-Mead").x
    return np.searchsorted(np.sort(cuts), values)


def autogluon(case: Case, folder: Path, seconds: float, python: Path) -> Values:
    script = Path(__file__).with_name("automl_peers.py")
    arguments = ["autogluon-best", str(seconds), "y", str(case.autogluon), str(folder)]
    subprocess.run([str(python), "-P", str(script), *arguments], check=True)
    return pd.read_csv(folder / "predictions.csv").to_numpy().ravel()


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument("--seconds", type=float, default=30, help="ours; a peer gets twice that")
    parser.add_argument("--peers", type=Path, help="a Python that has AutoGluon")
    parser.add_argument("--metrics", nargs="+", help="default: all")
    parser.add_argument("--splits", type=int, default=1)
    options, rows = parser.parse_args(), []
    warnings.filterwarnings("ignore", "Column")  # a model notes categories that it never saw
    for case in (each for each in CASES if each.metric in (options.metrics or [each.metric])):
        errors = np.full((options.splits, 3), np.nan)
        for seed in range(options.splits):
            (train, test), start = split(case, options.shared, seed), time.monotonic()
            with tempfile.TemporaryDirectory() as name:
                folder, longer = Path(name), 2 * options.seconds
                train.to_csv(folder / "train.csv", index=False)
                test.drop(columns="y").to_csv(folder / "test.csv", index=False)
                found = [ours(case, folder, options.seconds, seed)]
                found.append(tuned_lightgbm(case, folder, longer, seed))
                if options.peers and case.autogluon:
                    found.append(autogluon(case, folder, longer, options.peers))
            errors[seed, : len(found)] = [case.error(test["y"].to_numpy(), each) for each in found]
            taken = time.monotonic() - start
            print(case.table, case.metric, errors[seed], f"{taken:.0f} s", file=sys.stderr)
        own, *others = np.exp(np.log(errors).mean(axis=0))
        ratios = ["" if np.isnan(each) else f"{own / each:.3f}" for each in others]
        rows.append([case.metric, case.table, f"{own:.4g}", *ratios])
    harness.print_table(
        ["Metric", "Table", "Our error", "Over LightGBM's", "Over AutoGluon's"], rows
    )


if __name__ == "__main__":
    main()
