"""The other tuners, with their best documented settings, on spaces in our JSON form."""

import warnings
from typing import Any

import numpy as np
import optuna
from scipy import stats

optuna.logging.set_verbosity(optuna.logging.ERROR)


def optuna_study(method: str, seed: int, storage: str | None = None) -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    sampler: optuna.samplers.BaseSampler
    if method == "random":
        sampler = optuna.samplers.RandomSampler(seed)
    elif method == "GPSampler":
        sampler = optuna.samplers.GPSampler(seed=seed)
    else:
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)
    is_pruned = method == "TPE with WilcoxonPruner"
    pruner = (
        optuna.pruners.WilcoxonPruner(p_threshold=0.25) if is_pruned else optuna.pruners.NopPruner()
    )
    return optuna.create_study(
        direction="maximize", sampler=sampler, pruner=pruner, storage=storage
    )


def suggest(trial: optuna.Trial, space: dict[str, Any]) -> dict[str, Any]:
    """Parents come before their children in `space`."""
    params: dict[str, Any] = {}
    for name, of in space.items():
        if not all(params.get(parent) in values for parent, values in of.get("when", {}).items()):
            continue
        if of["type"] == "categorical":
            params[name] = trial.suggest_categorical(name, of["choices"])
        else:
            ask: Any = trial.suggest_int if of["type"] == "int" else trial.suggest_float
            params[name] = ask(name, of["low"], of["high"], log=of.get("log", False))
    return params


def distributions(space: dict[str, Any]) -> dict[str, Any]:
    """For RandomizedSearchCV. Its estimators here ignore the parameters that are inactive."""

    def convert(of: dict[str, Any]) -> Any:
        if of["type"] == "categorical":
            return of["choices"]
        low, high = of["low"], of["high"]
        if of["type"] == "float":
            return stats.loguniform(low, high) if of.get("log") else stats.uniform(low, high - low)
        if not of.get("log"):
            return stats.randint(low, high + 1)
        return np.geomspace(low, high, 1000).round().astype(int).tolist()

    return {name: convert(of) for name, of in space.items()}
