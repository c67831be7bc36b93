"""The other tuners, with their best documented settings, on spaces in our JSON form."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import optuna
from scipy import stats

from tuner.engine.objectives import Direction

optuna.logging.set_verbosity(optuna.logging.ERROR)

_PRUNERS: dict[str, Callable[[], optuna.pruners.BasePruner]] = {
    "": optuna.pruners.NopPruner,
    "WilcoxonPruner": lambda: optuna.pruners.WilcoxonPruner(p_threshold=0.25),
    "HyperbandPruner": lambda: optuna.pruners.HyperbandPruner(1, 52),
    "SuccessiveHalvingPruner": lambda: optuna.pruners.SuccessiveHalvingPruner(1),
    "MedianPruner": optuna.pruners.MedianPruner,
}


def optuna_study(
    method: str,
    seed: int,
    storage: str | None = None,
    directions: Sequence[Direction] = ("maximize",),
) -> optuna.Study:
    """`method` is a sampler's name, perhaps with " with " and a pruner's."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    sampler, _, pruner = method.partition(" with ")
    return optuna.create_study(
        study_name=f"seed {seed}",  # Hyperband draws its brackets from the name
        directions=directions,
        sampler=_sampler(sampler, seed),
        pruner=_PRUNERS[pruner](),
        storage=storage,
    )


def _sampler(name: str, seed: int) -> optuna.samplers.BaseSampler:
    if name == "random":
        return optuna.samplers.RandomSampler(seed)
    if name == "GPSampler":
        return optuna.samplers.GPSampler(seed=seed)
    if name == "NSGA-II":
        return optuna.samplers.NSGAIISampler(population_size=10, seed=seed)
    if name == "SwarmSampler":
        from tuner.integrations.optuna import SwarmSampler

        return SwarmSampler(seed=seed)
    return optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True)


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
