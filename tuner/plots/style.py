"""The colours, layout and axes of all figures, which are plain dicts since Plotly's are slow."""

import html
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.dimensions import Categorical, Dimension, Float, Int
from tuner.engine.values import Json, identity, plain
from tuner.utils.rounding import rounded

Figure = Json

# Okabe and Ito's colours, which colour-blind people can tell apart. Shapes differ too.
BLUE = "#2B83BA"
ORANGE = "#E69F00"
GREEN = "#009E73"
PINK = "#CC79A7"
RED = "#D55E00"
SKY = "#56B4E9"
SERIES = [BLUE, ORANGE, GREEN, PINK, RED, SKY]
SERIES += ["#8E6BD8", "#999933", "#A8683F", "#D62E6E", "#44CCBB", "#7D8794"]  # for many runs
GREY = "#8A919C"

_GRID = "rgba(138,145,156,0.2)"

INACTIVE_PLACE = -0.14
"""Where a trial is drawn on the axis of a parameter that it does not have."""

_MOST_TICKS = 14
_LONGEST_LABEL = 22


def figure(traces: list[Json], x: Json, y: Json, **layout: object) -> Figure:
    """Make a figure with a transparent background, which suits both a light page and a dark one."""
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True}
    base = {
        "xaxis": axis | x,
        "yaxis": axis | y,
        "margin": {"l": 10, "r": 12, "t": 30, "b": 10},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": [{"type": "scatter"} | trace for trace in traces], "layout": base | layout}


def bars(names: list[str], lengths: Sequence[object], x: Json, hover: str, **more: Json) -> Figure:
    """Make a figure of horizontal bars, with the first at the top. `more` adds to their trace."""
    places = list(range(len(names)))
    trace = {"type": "bar", "orientation": "h", "x": lengths[::-1], "y": places, **more}
    trace |= {"marker": {"color": BLUE}, "hovertemplate": f"{hover}<extra></extra>"}
    labels = [f"{escaped(name)} " for name in names[::-1]]
    return figure([trace], x, {"tickvals": places, "ticktext": labels, "showgrid": False})


def dots(name: str, x: object, y: object, numbers: list[int], hover: str, **marker: object) -> Json:
    """Make a trace with a dot for each trial, whose number comes before `hover` in its tooltip."""
    tooltip = {
        "customdata": numbers,
        "hovertemplate": f"trial %{{customdata}}{hover}<extra></extra>",
    }
    return {
        "type": "scatter",
        "name": name,
        "mode": "markers",
        "x": x,
        "y": y,
        "marker": marker,
    } | tooltip


def titled(title: str) -> Json:
    return {"title": {"text": title}}


def message(words: str) -> Figure:
    """Make a figure that shows only a message, for when there is nothing to draw."""
    note = {"text": words, "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return figure([], {"visible": False}, {"visible": False}, annotations=[note])


def to_digits(values: Iterable[float], digits: int = 7) -> list[float | None]:
    """Round numbers to the significant digits that a figure can show, with None for NaN."""
    return [None if math.isnan(value) else float(f"{value:.{digits}g}") for value in values]


def escaped(value: object, longest: int = _LONGEST_LABEL) -> str:
    """Return a user's value as a short label, escaped because Plotly would render tags in it."""
    shown = "None" if value is None else rounded(plain(value))
    return html.escape(shown if len(shown) <= longest else f"{shown[: longest - 1]}…", quote=False)


@dataclass
class Scale:
    """The mapping of a parameter's values to positions from 0 to 1, with labels for them."""

    dimension: Dimension

    @classmethod
    def over(cls, dimensions: list[Dimension]) -> "Scale":
        """Make one scale that covers the ranges which several spaces give to the same parameter."""
        if all(dimension == dimensions[0] for dimension in dimensions[1:]):
            return cls(dimensions[0])
        ranges = [dimension for dimension in dimensions if isinstance(dimension, Float | Int)]
        if len(ranges) == len(dimensions):
            low, high = min(r.low for r in ranges), max(r.high for r in ranges)
            return cls(Float(low, high, log=all(r.log for r in ranges)))
        values = (value for dimension in dimensions for value in _some_values(dimension))
        return cls(Categorical({identity(value): value for value in values}.values()))

    @property
    def varies(self) -> bool:
        return getattr(self.dimension, "count", None) != 1

    def place(self, source: Dimension, units: Array) -> Array:
        """Convert positions from 0 to 1 in the `source` dimension to positions on this scale."""
        if source == self.dimension:
            return units
        if isinstance(self.dimension, Categorical) and not isinstance(source, Categorical):
            units = np.round(units * 4) / 4  # as in _some_values
        return np.array([self.dimension.unit(source.value(unit)) for unit in units.tolist()], float)

    def ticks(self, most: int = _MOST_TICKS) -> dict[float, str]:
        """Return the labels of round values, by their positions."""
        dimension = self.dimension
        if isinstance(dimension, Float | Int) and (dimension.count or math.inf) > 7:
            values: list[Any] = _round_values(dimension)
            free = (
                dimension
                if isinstance(dimension, Int) and dimension.step == 1
                else Float(dimension.low, dimension.high, log=dimension.log)
            )
        else:
            values, free = _some_values(dimension), dimension  # type: ignore[assignment]
        places = {
            free.unit(value): escaped(value) for value in values[:: math.ceil(len(values) / most)]
        }
        return {place: label for place, label in places.items() if place is not None}

    def axis(self, name: str, *, with_inactive: bool = False) -> Json:
        """Return the Plotly axis for this scale."""
        ticks = ({INACTIVE_PLACE: "inactive"} if with_inactive else {}) | self.ticks()
        return {
            "title": {"text": escaped(name, 50)},
            "tickvals": list(ticks),
            "ticktext": list(ticks.values()),
            "range": [(INACTIVE_PLACE if with_inactive else 0) - 0.05, 1.05],
        }


def _some_values(dimension: Dimension) -> list[Any]:
    if isinstance(dimension, Categorical):
        return list(dimension.choices)
    is_few = (getattr(dimension, "count", None) or math.inf) <= 7
    units = [*dimension.grid()] * is_few + [0, 0.25, 0.5, 0.75, 1]
    return sorted({dimension.value(unit) for unit in units})


def _round_values(dimension: Float | Int) -> list[float]:
    low, high = dimension.low, dimension.high
    if dimension.log and high / low >= 8:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        firsts = (1,) if high / low > 500 else (1, 3) if high / low > 50 else (1, 2, 5)
        values = [float(f"{first}e{power}") for power in powers for first in firsts]
    else:
        unit = 10.0 ** math.floor(math.log10((high - low) / 3))
        step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= 6)
        values = [
            float(f"{index * step:.12g}")
            for index in range(math.floor(low / step), math.ceil(high / step) + 1)
        ]
    return [value for value in values if low <= value <= high] or [low, high]
