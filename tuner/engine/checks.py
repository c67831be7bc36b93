"""Checks on single values, with messages that name the setting."""

import math
import numbers
from collections.abc import Collection
from typing import TypeGuard

import numpy as np

from tuner.errors import InputError, unknown_name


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
