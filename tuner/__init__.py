"""swarm-tuner: hyperparameter tuning with a guided particle swarm."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner.engine.dimensions import Categorical, Float, Int
    from tuner.engine.settings import SwarmSettings
    from tuner.engine.trial import Trial
    from tuner.errors import ConflictError, InputError, NotFoundError, StoreError, TunerError
    from tuner.study import Study

__all__ = [
    "Categorical",
    "ConflictError",
    "Float",
    "InputError",
    "Int",
    "NotFoundError",
    "StoreError",
    "Study",
    "SwarmSettings",
    "Trial",
    "TunerError",
]

# Names load on first use, so that the command line and each worker pay only for what they need.
_HOMES = {
    "engine.dimensions": ("Categorical", "Float", "Int"),
    "engine.settings": ("SwarmSettings",),
    "engine.trial": ("Trial",),
    "errors": ("ConflictError", "InputError", "NotFoundError", "StoreError", "TunerError"),
    "study": ("Study",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tuner.{module}"), name)
    raise AttributeError(f"module 'tuner' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
