"""Values as people like to read them."""

from collections.abc import Mapping
from typing import Any


def rounded(value: Any) -> str:
    """None is an empty cell."""
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 or abs(value) > 1e12 else f"{value:.0f}"
    return "" if value is None else str(value)


def setting(value: Any) -> str:
    """A parameter's value, of which None is one like any other."""
    return "None" if value is None else rounded(value)


def settings_line(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={setting(value)}" for name, value in params.items())
