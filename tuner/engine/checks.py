"""Checks on single values. Each returns the value, or raises an error that names the setting."""

import json
import math
import numbers
from collections.abc import Collection, Mapping
from typing import TypeGuard

import numpy as np

from tuner.engine.values import Json, plain
from tuner.errors import InputError, storable, unknown_name

LARGEST_NOTES = 2**16
"""The most bytes of JSON in a trial's notes. Every process of a study holds all its notes."""
_DEEPEST_NOTES = 12


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def finite(name: str, value: object) -> float:
    try:
        if is_number(value) and math.isfinite(value):
            return float(value)
    except OverflowError:  # an integer too large for a float
        pass
    raise InputError(f"{name} must be a finite number, not {value!r}.")


def positive(name: str, value: object) -> float:
    if (number := finite(name, value)) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}.")
    return number


def whole(name: str, value: object, *, least: float = -math.inf, most: float = math.inf) -> int:
    if not (finite(name, value).is_integer() and is_number(value)):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if value < least:
        raise InputError(f"{name} must be at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{name} must be at most {most}, not {value!r}.")
    return int(value)


def between(name: str, value: object, low: float, high: float) -> float:
    if not low <= (number := finite(name, value)) <= high:
        raise InputError(f"{name} must lie between {low:g} and {high:g}, not at {value!r}.")
    return number


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown_name(name, value, choices, list_all=True)
    return value


def notes(given: object) -> Json:
    """Check a trial's notes, and return a copy as it would come back from a database."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"notes must be a dict, not {given!r}.")
    noted: Json = plain(_noted(given or {}, _DEEPEST_NOTES))
    if (size := len(json.dumps(noted, ensure_ascii=False).encode())) > LARGEST_NOTES:
        raise InputError(
            f"The notes take {size:,} bytes as JSON, and the limit is {LARGEST_NOTES:,}. "
            "Save large results in a file, and note its path."
        )
    return noted


def _noted(value: object, depth: int) -> object:
    """Turn arrays and tensors into lists, and paths, dates and other objects into text."""
    if depth < 0:
        raise InputError(f"notes can be nested {_DEEPEST_NOTES} deep at most.")
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {storable(str(key)): _noted(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_noted(item, depth - 1) for item in value]
    return value if isinstance(value, int | float | None) else storable(str(value))
