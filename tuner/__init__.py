"""swarm-tuner: hyperparameter tuning with a guided particle swarm."""

from importlib import import_module
from typing import TYPE_CHECKING

from tuner.utils.forks import prepare_for_forks

if TYPE_CHECKING:
    from tuner.client import Client as Client
    from tuner.engine.dimensions import Categorical as Categorical
    from tuner.engine.dimensions import Float as Float
    from tuner.engine.dimensions import Int as Int
    from tuner.engine.settings import SwarmSettings as SwarmSettings
    from tuner.engine.trial import Trial as Trial
    from tuner.errors import ConflictError as ConflictError
    from tuner.errors import InputError as InputError
    from tuner.errors import NotFoundError as NotFoundError
    from tuner.errors import ServiceError as ServiceError
    from tuner.errors import StoreError as StoreError
    from tuner.errors import TunerError as TunerError
    from tuner.models.families.family import Family as Family
    from tuner.optimize.minimize import minimize as minimize
    from tuner.search.estimator import PSOSearchCV as PSOSearchCV
    from tuner.study.study import Study as Study
    from tuner.table_tuning import tune as tune
    from tuner.tune_result import TuneResult as TuneResult

prepare_for_forks()

# Names load on first use, so that the command line and each worker pay only for what they need.
_HOMES = {
    "Client": "client",
    "Categorical": "engine.dimensions",
    "Float": "engine.dimensions",
    "Int": "engine.dimensions",
    "SwarmSettings": "engine.settings",
    "Trial": "engine.trial",
    "ConflictError": "errors",
    "InputError": "errors",
    "NotFoundError": "errors",
    "ServiceError": "errors",
    "StoreError": "errors",
    "TunerError": "errors",
    "Family": "models.families.family",
    "minimize": "optimize.minimize",
    "PSOSearchCV": "search.estimator",
    "Study": "study.study",
    "tune": "table_tuning",
    "TuneResult": "tune_result",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name in _HOMES:
        return getattr(import_module(f"tuner.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tuner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
