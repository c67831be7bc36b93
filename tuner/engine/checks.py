"""Checks on single numbers, with messages that name the setting."""

import math
import numbers
from typing import Any

from tuner.errors import InputError


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def finite(name: str, value: Any) -> float:
    try:
        if is_number(value) and math.isfinite(value):
            return float(value)
    except OverflowError:  # an integer too large for a float
        pass
    raise InputError(f"{name} must be a finite number, not {value!r}.")


def positive(name: str, value: Any) -> float:
    if finite(name, value) <= 0:
        raise InputError(f"{name} must be above 0, not {value!r}.")
    return float(value)


def whole(name: str, value: Any, *, least: float = -math.inf, most: float = math.inf) -> int:
    if not finite(name, value).is_integer():
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    if value < least:
        raise InputError(f"{name} must be at least {least}, not {value!r}.")
    if value > most:
        raise InputError(f"{name} must be at most {most}, not {value!r}.")
    return int(value)
