"""The space of an Optuna program, with its ranges and conditions, inferred from its trials."""

from collections.abc import Sequence
from copy import copy

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial

from tuner.engine.dimensions import Categorical, Condition, Dimension, Float, Int
from tuner.engine.space import Space
from tuner.engine.values import Params

_LATEST_RANGES = 10
"""A range covers those of this many latest trials, so it follows a program that narrows it."""
_MOST_PARENT_VALUES = 32
"""An integer with more values is never taken as the parent of a condition, because it would explain
by chance which trials have a parameter."""


class InferredSpace:
    """The space that some Optuna trials reveal. A category is its index, as in Optuna's storage."""

    def __init__(self, trials: Sequence[FrozenTrial]) -> None:
        names = dict.fromkeys(name for trial in trials for name in trial.distributions)
        self.distributions = {name: _covering(name, trials) for name in names}
        self._dimensions: dict[str, Dimension] = {}
        rows = list(map(_stored_values, trials))
        for name, distribution in self.distributions.items():
            self._dimensions[name] = dimension_of(distribution, self._condition(name, rows))
        self.space = Space(self._dimensions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InferredSpace) and self._dimensions == other._dimensions

    def explains(self, trial: FrozenTrial) -> bool:
        """Return whether the trial has just the parameters and ranges that this space expects."""
        params = self.params(trial)
        return (
            params is not None
            and all(self.distributions.get(n) == d for n, d in trial.distributions.items())
            and self.space.params(self.space.position(params)).keys() == trial.params.keys()
        )

    def params(self, trial: FrozenTrial) -> Params | None:
        """Return the trial's parameters that are active here, or None if one is out of range."""
        params: Params = {}
        stored = _stored_values(trial)
        for name, dimension in self._dimensions.items():
            conditions = (dimension.when or {}).items()
            if name in stored and all(params.get(parent) in held for parent, held in conditions):
                params[name] = _on_the_grid(dimension, stored[name])
        return None if None in params.values() else params

    def _condition(self, name: str, rows: list[dict[str, float]]) -> Condition | None:
        """Find an earlier parameter whose value tells which trials have the parameter `name`."""
        having, lacking = ([row for row in rows if (name in row) == has] for has in (True, False))
        parents = [
            (dimension.count, parent, dimension)
            for parent, dimension in self._dimensions.items()
            if isinstance(dimension, Categorical)
            or (isinstance(dimension, Int) and dimension.count <= _MOST_PARENT_VALUES)
        ]
        for _, parent, dimension in sorted(parents if lacking else [], key=lambda each: each[0]):
            active, inactive = ({row.get(parent) for row in group} for group in (having, lacking))
            if None not in active and not active & inactive:
                # A value that has not come up yet may need the parameter too.
                values = map(dimension.value, dimension.grid())
                if held := [value for value in values if value not in inactive]:
                    return {parent: held}
        return None


def dimension_of(distribution: BaseDistribution, when: Condition | None = None) -> Dimension:
    """Convert one of Optuna's distributions to a dimension."""
    if isinstance(distribution, CategoricalDistribution):
        return Categorical(range(len(distribution.choices)), when=when)
    if isinstance(distribution, IntDistribution):
        low, high = distribution.low, distribution.high
        return Int(low, high, log=distribution.log, step=distribution.step, when=when)
    assert isinstance(distribution, FloatDistribution)
    bounds = distribution.low, distribution.high
    return Float(*bounds, log=distribution.log, step=distribution.step, when=when)


def _covering(name: str, trials: Sequence[FrozenTrial]) -> BaseDistribution:
    seen = [trial.distributions[name] for trial in trials if name in trial.distributions]
    covering = copy(seen[-1])
    if isinstance(covering, FloatDistribution | IntDistribution):
        for other in seen[-_LATEST_RANGES:]:
            if isinstance(other, type(covering)) and other.log == covering.log:
                covering.low = min(covering.low, other.low)
                covering.high = max(covering.high, other.high)
    return covering


def _stored_values(trial: FrozenTrial) -> dict[str, float]:
    # A copy of the names, since the trial may be running in another thread.
    return {
        name: distribution.to_internal_repr(trial.params[name])
        for name, distribution in list(trial.distributions.items())
        if name in trial.params
    }


def _on_the_grid(dimension: Dimension, value: float) -> float | None:
    """Return the nearest value that the dimension can take, or None if it is out of range.

    Optuna's steps have rounding errors, and a trial that was enqueued may be anywhere.
    """
    value = int(value) if isinstance(dimension, Categorical) else value
    if dimension.unit(value) is not None:
        return value
    if isinstance(dimension, Float | Int) and dimension.low < value < dimension.high:
        return float(dimension.value((value - dimension.low) / (dimension.high - dimension.low)))
    return None
