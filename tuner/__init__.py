"""swarm-tuner: hyperparameter tuning with a guided particle swarm."""

from importlib import import_module
from typing import TYPE_CHECKING

from tuner.utils.forks import prepare_for_forks

if TYPE_CHECKING:
    from tuner.client import Client
    from tuner.engine.dimensions import Categorical, Float, Int
    from tuner.engine.settings import SwarmSettings
    from tuner.engine.trial import Trial
    from tuner.errors import (
        ConflictError,
        InputError,
        NotFoundError,
        ServiceError,
        StoreError,
        TunerError,
    )
    from tuner.models.families.family import Family
    from tuner.optimize.minimize import minimize
    from tuner.search.estimator import PSOSearchCV
    from tuner.study.study import Study
    from tuner.table_tuning import tune
    from tuner.tune_result import TuneResult

__all__ = [
    "Categorical",
    "Client",
    "ConflictError",
    "Family",
    "Float",
    "InputError",
    "Int",
    "NotFoundError",
    "PSOSearchCV",
    "ServiceError",
    "StoreError",
    "Study",
    "SwarmSettings",
    "Trial",
    "TuneResult",
    "TunerError",
    "minimize",
    "tune",
]

prepare_for_forks()

# Names load on first use, so that the command line and each worker pay only for what they need.
_HOMES = {
    "client": ("Client",),
    "engine.dimensions": ("Categorical", "Float", "Int"),
    "engine.settings": ("SwarmSettings",),
    "engine.trial": ("Trial",),
    "errors": (
        "ConflictError",
        "InputError",
        "NotFoundError",
        "ServiceError",
        "StoreError",
        "TunerError",
    ),
    "models.families.family": ("Family",),
    "optimize.minimize": ("minimize",),
    "search.estimator": ("PSOSearchCV",),
    "study.study": ("Study",),
    "table_tuning": ("tune",),
    "tune_result": ("TuneResult",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tuner.{module}"), name)
    raise AttributeError(f"module 'tuner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
