"""The colours and layout of all figures, which are plain dicts since Plotly's objects are slow."""

import math
from collections.abc import Iterable

from tuner.engine.values import Json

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


def titled(title: str) -> Json:
    return {"title": {"text": title}}


def message(words: str) -> Figure:
    """Make a figure that shows only a message, for when there is nothing to draw."""
    note = {"text": words, "showarrow": False, "xref": "paper", "yref": "paper", "x": 0.5, "y": 0.5}
    return figure([], {"visible": False}, {"visible": False}, annotations=[note])


def to_digits(values: Iterable[float], digits: int = 7) -> list[float | None]:
    """Round numbers to the significant digits that a figure can show, with None for NaN."""
    return [None if math.isnan(value) else float(f"{value:.{digits}g}") for value in values]
