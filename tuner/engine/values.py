"""The conversion of parameter values to hashable keys and to JSON."""

import inspect
import math
import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

Params = dict[str, Any]
"""A trial's parameters by name. A choice may be any object."""
Json = dict[str, Any]
"""An object as `json.loads` gives it."""


def identity(choice: object) -> Hashable:
    """Return a hashable key that is equal for equal choices, but keeps True, 1 and 1.0 apart.

    Estimators tell those apart too: ``max_features=1`` is one feature and ``1.0`` is all of them.
    """
    if isinstance(choice, np.generic | np.ndarray):
        choice = choice.tolist()
    if choice is None or isinstance(choice, str | bytes | int | float):
        return repr(choice)
    if isinstance(choice, list | tuple):
        return tuple(map(identity, choice))
    if isinstance(choice, Mapping):
        return frozenset((identity(key), identity(value)) for key, value in choice.items())
    if hasattr(choice, "get_params") and not inspect.isclass(choice):
        # By its settings, so that a condition on an estimator survives scikit-learn's clone.
        return id(type(choice)), identity(choice.get_params(deep=False))
    return id(choice)


def plain(value: object) -> Any:
    """Convert a value to strict JSON. Other objects become text that is the same in every run."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()  # UTF-8 has no lone surrogates
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {plain(str(key)): plain(item) for key, item in value.items()}
    if inspect.isroutine(value) or inspect.isclass(value):
        return str(value.__qualname__)
    return " ".join(re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value)).split())
