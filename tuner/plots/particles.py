"""The figures of the swarm's particles: where they move, and how far apart they are."""

import math

import numpy as np

from tuner.engine.values import Json
from tuner.plots.figures import importances
from tuner.plots.plotted_run import Run
from tuner.plots.scales import INACTIVE_PLACE
from tuner.plots.style import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    Figure,
    figure,
    message,
    titled,
    to_digits,
)

_MOST_FRAMES = 60
_MOST_PARTICLES = 60
_MOST_ROUNDS = 400
_TRAIL = 3


def usual_pair(run: Run) -> tuple[str | None, str | None]:
    """Return the two most important parameters, with None for any that the space lacks."""
    first, second = [*(importances(run) or run.scales), None, None][:2]
    return first, second


def swarm(run: Run, x: str | None = None, y: str | None = None) -> Figure:
    """Animate the particles over two parameters, with one frame for each round.

    If there is only one parameter, each particle has a row of its own.
    """
    x, y = (given or usual for given, usual in zip((x, y), usual_pair(run), strict=True))
    if not run.trials or x is None:
        return message("No trial has finished yet.")
    size = run.plan.swarm.size
    particles = np.array([trial.particle for trial in run.trials])
    numbers = np.array([trial.number for trial in run.trials])
    axes = [
        run.scale(name).axis(name, with_inactive=bool(np.isnan(run.places[name]).any()))
        if name
        else titled("particle") | {"range": [-1, size]}
        for name in (x, y)
    ]
    xs, ys = (
        np.nan_to_num(run.places[name], nan=INACTIVE_PLACE) if name else particles
        for name in (x, y)
    )

    def dots(name: str, rows: list[int], **marker: object) -> Json:
        return {
            "type": "scatter",
            "name": name,
            "mode": "markers",
            "x": to_digits(xs[rows], 3),
            "y": to_digits(ys[rows], 3),
            "customdata": numbers[rows].tolist(),
            "marker": marker,
            "hovertemplate": "trial %{customdata}<extra></extra>",
        }

    def frame(end: int) -> Json:
        paths = [
            np.flatnonzero(particles[:end] == particle)
            for particle in np.unique(particles[:end])[:_MOST_PARTICLES]
        ]
        now = [int(path[-1]) for path in paths]
        own = [
            int(path[run.likely_merits[path].argmax()])
            for path in paths
            if run.likely_merits[path].max() > -math.inf
        ]
        trail = [
            to_digits(np.concatenate([np.r_[at[path[-_TRAIL:]], math.nan] for path in paths]), 3)
            for at in (xs, ys)
        ]
        has_failed = np.isnan(run.scores)
        traces = [
            {"type": "scatter", "name": "trail", "mode": "lines", "x": trail[0], "y": trail[1]}
            | {"line": {"color": GREY, "width": 1}, "opacity": 0.6, "hoverinfo": "skip"},
            dots(
                "its own best",
                own,
                color=GREEN,
                symbol="diamond-open",
                size=13,
                line={"width": 1.5},
            ),
            dots("particle", [row for row in now if not has_failed[row]], color=BLUE, size=11),
            dots("failed", [row for row in now if has_failed[row]], color=RED, symbol="x", size=10),
            dots(
                "best",
                [row for row in run.records if row < end][-1:],
                color=ORANGE,
                symbol="star",
                size=24,
            ),
        ]
        return {"name": str(end), "data": traces}

    stride = size * math.ceil(len(numbers) / size / _MOST_FRAMES)
    frames = [frame(end) for end in [*range(stride, len(numbers), stride), len(numbers)]]
    return figure(frames[-1]["data"], axes[0], axes[1], **_player(frames)) | {"frames": frames}


def _player(frames: list[Json]) -> Json:
    """Return Plotly's play button and slider, for notebooks. Pages have their own controls."""
    steps = [
        {"label": f["name"], "method": "animate", "args": [[f["name"]], {"mode": "immediate"}]}
        for f in frames
    ]
    play = {"label": "Play", "method": "animate", "args": [None]}
    return {
        "sliders": [
            {
                "steps": steps,
                "active": len(steps) - 1,
                "currentvalue": {"prefix": "trials: "},
                "pad": {"t": 50},
            }
        ],
        "updatemenus": [{"type": "buttons", "buttons": [play], "x": 1, "y": 1.12}],
    }


def spread(run: Run) -> Figure:
    """Draw the swarm's spread and speed in each round."""
    rounds = run.diagnosis.rounds
    if not rounds:
        return message("The swarm has not finished its first round.")
    rounds = rounds[:: math.ceil(len(rounds) / _MOST_ROUNDS)]
    traces = [
        {
            "name": name,
            "mode": "lines+markers" if len(rounds) < 30 else "lines",
            "x": [each.trials for each in rounds],
            "y": to_digits((getattr(each, name) for each in rounds), 3),
            "line": {"color": colour, "dash": dash},
        }
        for name, colour, dash in [("spread", BLUE, "solid"), ("speed", ORANGE, "dot")]
    ]
    return figure(traces, titled("trials"), titled("share of a range") | {"rangemode": "tozero"})
