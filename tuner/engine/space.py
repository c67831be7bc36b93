"""A search space: named dimensions and their conditions, laid out as axes of the unit cube."""

import graphlib
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tuner.engine.arrays import Array, Mask
from tuner.engine.dimensions import Categorical, Dimension, Float, dimension_from_json
from tuner.engine.values import Json, Params, identity
from tuner.errors import InputError, unknown_name

SpaceLike = Mapping[str, object] | Sequence[Mapping[str, object]]

INACTIVE = -1.0
"""A point's coordinate on an axis whose condition does not hold."""


@dataclass
class Axis:
    """One coordinate of the unit cube, with the dimension that gives it a value."""

    name: str | None
    """The parameter's name, or None for the axis that chooses among the spaces of a list."""
    dimension: Dimension
    needs: dict[int, list[float]] = field(default_factory=dict)
    """For each parent axis, the coordinates at which this one is active."""


class Space:
    """A dict of dimensions, or a list of such dicts of which each trial uses one.

    A *position* is anywhere in the unit cube. Its *point* has every coordinate snapped, and the
    inactive ones marked.
    """

    def __init__(self, described: SpaceLike) -> None:
        self.axes: list[Axis] = []
        self._has_alternatives = not isinstance(described, Mapping)
        if isinstance(described, Mapping):
            self._alternatives = [self._add(described, {})]
        elif isinstance(described, list | tuple) and described:
            chooser = Categorical(range(len(described)))
            self.axes.append(Axis(None, chooser))
            self._alternatives = [
                self._add(alternative, {0: [unit]})
                for alternative, unit in zip(described, chooser.grid(), strict=True)
            ]
        else:
            raise InputError(f"A space maps parameter names to dimensions; got {described!r}.")
        if not self.axes:
            raise InputError("The space has no parameters.")
        self._parents_first = self._sort_axes()
        self.is_ordered = np.array([axis.dimension.is_ordered for axis in self.axes])

    def __len__(self) -> int:
        return len(self.axes)

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(axis.name for axis in self.axes if axis.name is not None))

    @property
    def axes_by_alternative(self) -> list[Mask]:
        """A mask of its own axes for each space of a list, or for the only space."""
        sizes = [len(alternative) for alternative in self._alternatives]
        owners = np.r_[[-1] * self._has_alternatives, np.repeat(range(len(sizes)), sizes)]
        return [owners == index for index in range(len(sizes))]

    def alternative_at(self, position: Sequence[float] | Array) -> int:
        """Return the index, in a list of spaces, of the one that a position is in."""
        return int(self.axes[0].dimension.value(position[0])) if self._has_alternatives else 0

    def points(self, positions: Array) -> Array:
        """Return the point of each row of `positions`."""
        points = np.empty_like(positions)
        for index in self._parents_first:
            axis = self.axes[index]
            points[:, index] = axis.dimension.snap(positions[:, index])
            for parent, allowed in axis.needs.items():
                points[~np.isin(points[:, parent], allowed), index] = INACTIVE
        return points

    def point(self, position: Sequence[float] | Array) -> Array:
        point: Array = self.points(np.array([position], dtype=float))[0]
        return point

    def params(self, position: Sequence[float] | Array) -> Params:
        """Return the active parameters at a position."""
        return {
            axis.name: axis.dimension.value(unit)
            for axis, unit in zip(self.axes, self.point(position).tolist(), strict=True)
            if axis.name is not None and unit != INACTIVE
        }

    def key(self, point: Array) -> Hashable:
        """Return a key that is equal for equal parameters, also where spaces of a list overlap."""
        return (
            identity(self.params(np.maximum(point, 0)))
            if self._has_alternatives
            else point.tobytes()
        )

    def position(self, params: Any, near: Array | None = None) -> Array:
        """Return a position with these parameters. The others are as at `near`, or central."""
        if not isinstance(params, Mapping):
            raise InputError(f"Expected a dict of parameters, not {params!r}.")
        for name in params.keys() - self.names:
            raise unknown_name("parameter", name, self.names)
        errors = []
        for start in self._starts(np.full(len(self), 0.5) if near is None else near):
            try:
                return self._place(params, start)
            except InputError as error:
                errors.append(error)
        raise errors[0] if len(errors) == 1 else InputError(f"No space of the list holds {params}.")

    def restore(self, stored: Mapping[str, Any], position: Sequence[float] | Array) -> Params:
        """Rebuild parameters from JSON: floats as stored, and the rest as their own objects."""
        params = self.params(position)
        for axis, unit in zip(self.axes, self.point(position), strict=True):
            if axis.name and unit != INACTIVE and isinstance(axis.dimension, Float):
                params[axis.name] = float(stored[axis.name])
        return params

    def all_points(self) -> Iterator[Array]:
        """Yield every point once. The coordinate of an active continuous axis is NaN."""
        point = np.full(len(self), INACTIVE)
        # An odometer with one wheel for each axis; recursion would limit the number of axes.
        wheels = [self._options(self._parents_first[0], point)]
        while wheels:
            unit = next(wheels[-1], None)
            if unit is None:
                wheels.pop()
                continue
            point[self._parents_first[len(wheels) - 1]] = unit
            if len(wheels) == len(self):
                yield point.copy()
            else:
                wheels.append(self._options(self._parents_first[len(wheels)], point))

    def to_json(self) -> Json | list[Json]:
        described = [
            {name: dimension.to_json() for name, dimension in alternative.items()}
            for alternative in self._alternatives
        ]
        return described if self._has_alternatives else described[0]

    def _starts(self, near: Array) -> Iterator[Array]:
        yield near.copy()
        if self._has_alternatives:
            yield from (np.r_[unit, near[1:]] for unit in self.axes[0].dimension.grid())

    def _place(self, params: Mapping[str, object], position: Array) -> Array:
        placed, point = set(), np.full(len(self), INACTIVE)
        for index in filter(lambda index: self._is_active(index, point), self._parents_first):
            name, dimension = self.axes[index].name, self.axes[index].dimension
            point[index] = dimension.snap(position[index : index + 1])[0]
            if name is None or name not in params:
                continue
            unit = dimension.unit(params[name])
            if unit is None:
                raise InputError(f"{name} = {params[name]!r} is not in its range.")
            if unit != point[index]:  # else it stays unrounded
                position[index] = point[index] = unit
            placed.add(name)
        for name in params.keys() - placed:
            raise InputError(f"{name} is given, but its condition does not hold.")
        return position

    def _is_active(self, index: int, point: Array) -> bool:
        return all(point[parent] in allowed for parent, allowed in self.axes[index].needs.items())

    def _options(self, index: int, point: Array) -> Iterator[float]:
        is_active = self._is_active(index, point)
        return self.axes[index].dimension.grid() if is_active else iter([INACTIVE])

    def _add(self, described: Any, needs: dict[int, list[float]]) -> dict[str, Dimension]:
        if not isinstance(described, Mapping):
            raise InputError(f"A space maps parameter names to dimensions; got {described!r}.")
        dimensions: dict[str, Dimension] = {}
        indices = {name: len(self.axes) + offset for offset, name in enumerate(described)}
        name = None
        try:
            for name, given in described.items():
                if not isinstance(name, str) or not name:
                    raise InputError("Its name must be text.")
                is_dimension = isinstance(given, Dimension)
                dimensions[name] = given if is_dimension else dimension_from_json(given)
            for name, dimension in dimensions.items():
                conditions = _resolve_conditions(dimension.when, dimensions)
                by_index = {indices[parent]: units for parent, units in conditions.items()}
                self.axes.append(Axis(name, dimension, needs | by_index))
        except InputError as error:
            raise InputError(f"Parameter {name!r}: {error}") from None
        return dimensions

    def _sort_axes(self) -> list[int]:
        parents = {index: list(axis.needs) for index, axis in enumerate(self.axes)}
        try:
            return list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            cycle = " -> ".join(repr(self.axes[index].name) for index in error.args[1])
            raise InputError(f"The conditions form a cycle: {cycle}.") from None


def _resolve_conditions(when: Any, dimensions: dict[str, Dimension]) -> dict[str, list[float]]:
    if when is None:
        return {}
    if not isinstance(when, Mapping):
        raise InputError(f'when must look like {{"kernel": ["poly"]}}, not {when!r}.')
    conditions: dict[str, list[float]] = {}
    for name, values in when.items():
        if name not in dimensions:
            raise unknown_name("parameter in its condition,", name, dimensions)
        parent = dimensions[name]
        if np.isnan(next(parent.grid())):
            raise InputError(f"It cannot depend on {name!r}, which is continuous.")
        conditions[name] = []
        for value in values if isinstance(values, list | tuple | range | set) else [values]:
            unit = parent.unit(value)
            if unit is None:
                raise InputError(f"Its condition needs {name} = {value!r}, which never occurs.")
            conditions[name].append(unit)
        if not conditions[name]:
            raise InputError(f"Its condition on {name!r} lists no values.")
    return conditions
