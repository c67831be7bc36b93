"""The kinds of parameter. Each maps a coordinate in [0, 1] to a value and back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from decimal import Decimal
from typing import Any

import numpy as np

from tuner.engine import checks
from tuner.engine.arrays import Array
from tuner.engine.values import Json, identity, plain
from tuner.errors import InputError, unknown_name

Condition = Mapping[str, Any]


@dataclass
class Dimension(ABC):
    """One parameter's range. With `when`, it exists only for the given values of its parents."""

    _: KW_ONLY
    when: Condition | None = None

    @property
    def is_ordered(self) -> bool:
        """Whether near coordinates mean near values, so that a particle can glide along it."""
        return True

    @abstractmethod
    def value(self, unit: float) -> Any:
        """Return the value at a coordinate."""

    @abstractmethod
    def unit(self, value: object) -> float | None:
        """Return the coordinate of a value, or None if this dimension cannot take the value."""

    @abstractmethod
    def snap(self, units: Array) -> Array:
        """Move coordinates so that those with equal values are equal."""

    @abstractmethod
    def grid(self) -> Iterator[float]:
        """Yield one snapped coordinate for each value. A continuous range yields a single NaN."""

    @abstractmethod
    def _describe(self) -> Json: ...

    def to_json(self) -> Json:
        described = self._describe() | {"when": plain(self.when) or None}
        return {key: value for key, value in described.items() if value is not None}


class _Discrete(Dimension):
    """A dimension that may have a finite number of values, each owning a cell of [0, 1]."""

    @property
    @abstractmethod
    def count(self) -> int | None: ...

    def _cell(self, units: Array | float) -> Array:
        count = float(self.count or 1)
        return np.asarray(np.minimum(np.floor(units * count), count - 1))

    def _centre(self, cells: Array | float) -> Array:
        return np.asarray((cells + 0.5) / float(self.count or 1))

    def snap(self, units: Array) -> Array:
        return units if self.count is None else self._centre(self._cell(units))

    def grid(self) -> Iterator[float]:
        if self.count is None:
            return iter([math.nan])
        return (float(self._centre(np.float64(cell))) for cell in range(self.count))


def _check_range(low: float, high: float, log: object, has_step: bool) -> None:
    if low > high:
        raise InputError(f"low ({low}) is above high ({high}).")
    if not math.isfinite(float(high) - float(low)):
        raise InputError(f"The range from {low} to {high} is too wide to compute with.")
    if checks.flag("log", log) and low <= 0:
        raise InputError(f"A log range must stay above zero, but low is {low}.")
    if log and has_step:
        raise InputError("A range can have a step or a log scale, but not both.")


@dataclass
class Float(_Discrete):
    """A parameter that is a real number.

    Parameters
    ----------
    low, high : float
        The ends of its range, both included. If they are equal, the parameter is a constant.
    log : bool, default False
        Spread the search evenly over orders of magnitude.
    step : float, optional
        Keep the values on the grid ``low, low + step, ...``. It cannot go with `log`.
    when : dict, optional
        The parameter exists only while each named parent has one of the listed values.

    Examples
    --------
    >>> from tuner import Float, Study
    >>> Study({"rate": Float(0, 0.2, step=0.1)}).ask().params
    {'rate': 0.1}
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        self.low, self.high = checks.finite("low", self.low), checks.finite("high", self.high)
        _check_range(self.low, self.high, self.log, self.step is not None)
        if self.step is not None:
            self.step = checks.positive("step", self.step)
            if (self.high - self.low) / self.step > 2**53:
                raise InputError(f"step ({self.step}) is too small for this range.")

    @property
    def count(self) -> int | None:
        if self.low == self.high:
            return 1
        if self.step is None:
            return None
        return int((_decimal(self.high) - _decimal(self.low)) / _decimal(self.step)) + 1

    def value(self, unit: float) -> float:
        if self.step is not None:
            # In decimal, three steps of 0.1 are 0.3 and not 0.30000000000000004.
            return float(_decimal(self.low) + int(self._cell(unit)) * _decimal(self.step))
        if unit in (0, 1):
            return self.high if unit else self.low
        if self.log:
            value = math.exp((1 - unit) * math.log(self.low) + unit * math.log(self.high))
        else:
            value = (1 - unit) * self.low + unit * self.high
        return float(min(max(value, self.low), self.high))

    def unit(self, value: object) -> float | None:
        if not (checks.is_number(value) and self.low <= value <= self.high):
            return None
        if self.count is None:
            scale = math.log if self.log else float
            return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        unit = float(self._centre(round((value - self.low) / (self.step or 1))))
        return unit if math.isclose(self.value(unit), value) else None

    def _describe(self) -> Json:
        bounds = {"type": "float", "low": self.low, "high": self.high}
        return bounds | {"log": bool(self.log) or None, "step": self.step}


@dataclass
class Int(_Discrete):
    """A parameter that is a whole number.

    Parameters
    ----------
    low, high : int
        The ends of its range, both included.
    log, step, when
        As for `Float`.

    Examples
    --------
    >>> from tuner import Int, Study
    >>> Study({"trees": Int(0, 100, step=25)}).ask().params
    {'trees': 50}
    """

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1

    def __post_init__(self) -> None:
        self.low, self.high = checks.whole("low", self.low), checks.whole("high", self.high)
        self.step = checks.whole("step", self.step, least=1)
        _check_range(self.low, self.high, self.log, self.step != 1)

    @property
    def count(self) -> int:
        return (self.high - self.low) // self.step + 1

    @property
    def _log_width(self) -> float:
        # Half a step beyond each end gives the ends cells as wide as their neighbours'.
        return math.log1p(self.count / (self.low - 0.5))

    def _cell(self, units: Array | float) -> Array:
        if not self.log:
            return super()._cell(units)
        cells = np.floor((self.low - 0.5) * np.expm1(units * self._log_width))
        return np.asarray(np.minimum(cells, float(self.count - 1)))

    def _centre(self, cells: Array | float) -> Array:
        if not self.log:
            return super()._centre(cells)
        return np.asarray(np.log1p((cells + 0.5) / (self.low - 0.5)) / self._log_width)

    def value(self, unit: float) -> int:
        return self.low + self.step * min(int(self._cell(unit)), self.count - 1)

    def unit(self, value: object) -> float | None:
        if not (checks.is_number(value) and self.low <= value <= self.high):
            return None
        cell, remainder = divmod(value - self.low, self.step)
        return None if remainder else float(self._centre(np.float64(cell)))

    def _describe(self) -> Json:
        bounds = {"type": "int", "low": self.low, "high": self.high}
        return bounds | {
            "log": bool(self.log) or None,
            "step": self.step if self.step > 1 else None,
        }


@dataclass
class Categorical(_Discrete):
    """A parameter that takes one of a list of values.

    Parameters
    ----------
    choices : list
        Any objects. Each comes back as itself, also from a database.
    ordered : bool, default False
        Neighbours in the list behave alike, as sizes or grades do.
    when : dict, optional
        As for `Float`.

    Examples
    --------
    >>> from tuner import Categorical, Int, Study
    >>> space = {"kernel": Categorical(["poly"]), "degree": Int(3, 3, when={"kernel": ["poly"]})}
    >>> Study(space).ask().params
    {'kernel': 'poly', 'degree': 3}
    """

    choices: Any
    _: KW_ONLY
    ordered: bool = False

    def __post_init__(self) -> None:
        # A set has no stable order, so one seed would not give the same trials twice.
        if isinstance(self.choices, str | bytes | Mapping | set | frozenset) or not isinstance(
            self.choices, Iterable
        ):
            raise InputError(f"choices must be a list, not {self.choices!r}.")
        self.ordered = checks.flag("ordered", self.ordered)
        self.choices = list(self.choices)
        if not self.choices:
            raise InputError("choices is empty.")
        self._cells: dict[Hashable, int] = {}
        for cell, choice in enumerate(self.choices):
            if self._cells.setdefault(identity(choice), cell) != cell:
                raise InputError(f"The choice {choice!r} is listed twice.")

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()  # copied choices have new identities

    @property
    def is_ordered(self) -> bool:
        return self.ordered

    @property
    def count(self) -> int:
        return len(self.choices)

    def value(self, unit: float) -> Any:
        return self.choices[int(self._cell(unit))]

    def unit(self, value: object) -> float | None:
        cell = self._cells.get(identity(value))
        return None if cell is None else float(self._centre(cell))

    def _describe(self) -> Json:
        choices, seen = plain(self.choices), set()
        for cell, choice in enumerate(choices):
            if identity(choice) in seen:  # two objects can read alike, as all lambdas do
                choices[cell] = f"{choice} #{cell}"
            seen.add(identity(choice))
        return {"type": "categorical", "choices": choices, "ordered": self.ordered or None}


@dataclass
class Quantiles(Dimension):
    """A frozen SciPy distribution, searched through its quantiles."""

    distribution: Any

    def __post_init__(self) -> None:
        low, high = self.distribution.support()
        if math.isnan(low) or math.isnan(high):
            raise InputError("The distribution's parameters are not valid.")
        self._is_discrete = hasattr(self.distribution, "pmf")
        # The very ends may be infinite or illegal, and a random draw never lands on them either.
        self._first = 1e-9 if math.isfinite(low) else 1e-3
        self._last = 1 - (1e-9 if math.isfinite(high) else 1e-3)

    def _values(self, units: Array | float) -> Array:
        return np.asarray(self.distribution.ppf(np.clip(units, self._first, self._last)))

    def _centre(self, values: Array | float) -> Array:
        share = self.distribution.pmf(values) if self._is_discrete else 0
        return np.asarray(self.distribution.cdf(values) - share / 2)

    def value(self, unit: float) -> float:
        value = float(self._values(unit))
        return int(value) if self._is_discrete and value.is_integer() else value

    def unit(self, value: object) -> float | None:
        if not checks.is_number(value):
            return None
        unit = float(self._centre(value))
        return unit if math.isclose(self.value(unit), value) else None

    def snap(self, units: Array) -> Array:
        if self._is_discrete:
            return np.asarray(self._centre(self._values(units)))
        return np.clip(units, self._first, self._last)

    def grid(self) -> Iterator[float]:
        if not self._is_discrete:
            yield math.nan
            return
        unit = 0.0
        while unit <= self._last:
            value = self._values(unit)
            yield float(self._centre(value))
            unit = float(self.distribution.cdf(value)) + 1e-9  # SciPy 1.15 overlooks a smaller step

    def _describe(self) -> Json:
        # Enough to draw a stored run. A stored search is resumed from its own program's space.
        low, middle, high = (self.value(unit) for unit in (0, 0.5, 1))
        is_skewed = low > 0 and middle < low + (high - low) / 10
        return (Int if isinstance(middle, int) else Float)(low, high, log=is_skewed)._describe()  # type: ignore[arg-type]


_TYPES: dict[str, type[Dimension]] = {"float": Float, "int": Int, "categorical": Categorical}


def dimension_from_json(described: object) -> Dimension:
    """Build a dimension from its JSON form, or raise an error that says what is wrong."""
    if not isinstance(described, Mapping) or "type" not in described:
        raise InputError(
            'Expected Float, Int, Categorical or their JSON form, such as {"type": "float", '
            f'"low": 0, "high": 1}}, not {described!r}.'
        )
    options = dict(described)
    type_name = checks.one_of("type", options.pop("type"), _TYPES)
    defaults = {field.name: field.default for field in fields(_TYPES[type_name])}
    for name in options.keys() - defaults.keys():
        raise unknown_name("field", name, defaults)
    for name, default in defaults.items():
        if default is MISSING and name not in options:
            raise InputError(f"{name} is missing.")
    return _TYPES[type_name](**options)


def _decimal(number: float) -> Decimal:
    return Decimal(repr(number))
