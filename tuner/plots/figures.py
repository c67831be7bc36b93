"""The figures of a search: its scores, parameters, learning curves, front and particles.

Those that take `start` draw only the trials from that index on, always with the same traces, so a
live page can append the result to what it has.
"""

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from scipy.stats import rankdata

from tuner.engine.arrays import Array, Indices
from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.plots.axes import curves_axis, score_axis, within_bounds
from tuner.plots.plotted_run import Run
from tuner.plots.style import (
    BLUE,
    GREEN,
    GREY,
    INACTIVE_PLACE,
    ORANGE,
    RED,
    SERIES,
    Figure,
    bars,
    dots,
    escaped,
    figure,
    message,
    titled,
    to_digits,
)

_NOTHING_YET = "No trial has a score yet."
_FEWEST_FOR_IMPORTANCE = 12
_MOST_FOR_IMPORTANCE = 1000
_MOST_PARAMETERS = 12
_BEST_LINES, _OTHER_LINES = 10, 100

_MOST_CURVES, _MOST_POINTS = 200, 100

_MOST_FRAMES = 60
_MOST_PARTICLES = 60
_MOST_ROUNDS = 400
_TRAIL = 3


def history(run: Run, start: int = 0) -> Figure:
    """Draw each trial's score and the best so far, against the number of trials that have ended."""
    if not run.records:
        return message(_NOTHING_YET)
    ended = _trial_counts(run)
    traces = [*_dots(run, ended, start), _best_line(run, ended, start)]
    return figure(traces, titled("trials ended"), score_axis(run))


def timeline(run: Run, start: int = 0) -> Figure:
    """Draw the best score so far against the elapsed seconds."""
    if not run.records:
        return message(_NOTHING_YET)
    seconds = np.array([trial.elapsed or 0 for trial in run.trials])
    axis = titled("seconds") | {"rangemode": "tozero"}
    up = titled(escaped(run.metric, 40)) | within_bounds(run.scores[run.records])
    return figure([_best_line(run, seconds, start)], axis, up, showlegend=True)


def parameter(run: Run, name: str, start: int = 0) -> Figure:
    """Draw each trial's score against one parameter."""
    axis = run.scale(name).axis(name)
    if not run.records:
        return message(_NOTHING_YET)
    return figure(_dots(run, run.places[name], start), axis, score_axis(run), showlegend=False)


def importance(run: Run) -> Figure:
    """Draw the parameters' `importances` as bars."""
    shares = importances(run)
    if not shares:
        return message(
            "It takes two parameters and a dozen scores that differ<br>to tell which matter."
        )
    top = list(shares.items())[:_MOST_PARAMETERS]
    axis = titled("share of the differences in score") | {"tickformat": ".0%"}
    return bars(
        [name for name, _ in top], to_digits((share for _, share in top), 3), axis, "%{x:.0%}"
    )


def importances(run: Run) -> dict[str, float]:
    """Return each parameter's importance, largest first, or nothing if the trials are too few.

    They come from a forest fitted to the ranks of the scores, so that no outlier decides them.
    """
    rows = np.flatnonzero(np.isfinite(run.scores))[:_MOST_FOR_IMPORTANCE]
    if len(rows) < _FEWEST_FOR_IMPORTANCE or len(run.scales) < 2 or not np.ptp(run.scores[rows]):
        return {}
    if run.importances is None:
        from sklearn.ensemble import ExtraTreesRegressor

        X = np.nan_to_num(
            np.column_stack([places[rows] for places in run.places.values()]), nan=0.5
        )
        forest = ExtraTreesRegressor(32, min_samples_leaf=2, random_state=0)
        shares = forest.fit(X, rankdata(run.scores[rows])).feature_importances_
        run.importances = dict(sorted(zip(run.places, shares, strict=True), key=lambda s: -s[1]))
    return run.importances


def parallel(run: Run) -> Figure:
    """Draw the trials in parallel coordinates.

    It uses plain lines, because Plotly's `parcoords` needs WebGL and a looser content policy.
    """
    if not run.records:
        return message(_NOTHING_YET)
    names = list(importances(run) or run.scales)[:_MOST_PARAMETERS]
    if len(names) < 2:
        return message("There is only one parameter.")
    order = np.lexsort((-run.merits, -run.likely_merits))[: np.isfinite(run.scores).sum()]
    others = order[_BEST_LINES:][:: max(1, len(order) // _OTHER_LINES)]
    places = np.nan_to_num(
        np.column_stack([run.places[name] for name in names]), nan=INACTIVE_PLACE
    )

    def lines(
        rows: Indices | list[int], name: str, colour: str, width: float, opacity: float
    ) -> Json:
        return {
            "name": name,
            "mode": "lines",
            "x": [*range(len(names)), None] * len(rows),
            "y": to_digits(np.c_[places[rows], np.full(len(rows), math.nan)].ravel(), 3),
            "line": {"color": colour, "width": width},
            "opacity": opacity,
            "hoverinfo": "skip",
        }

    marks = [
        (column, place, label)
        for column, name in enumerate(names)
        for place, label in (
            run.scales[name].ticks(7)
            | ({INACTIVE_PLACE: "inactive"} if np.isnan(run.places[name]).any() else {})
        ).items()
    ]
    x, y, labels = map(list, zip(*marks, strict=True))
    ticks = {
        "mode": "text",
        "x": x,
        "y": y,
        "text": [f" {label}" for label in labels],
        "textposition": "middle right",
    }
    traces = [
        lines(others, "others", GREY, 1, 0.3),
        lines(order[1:_BEST_LINES], "next best", BLUE, 1.3, 0.7),
        lines(run.records[-1:], "best", ORANGE, 3, 1),
        ticks
        | {"showlegend": False, "hoverinfo": "skip", "cliponaxis": False, "textfont": {"size": 11}},
    ]
    axis = {
        "tickvals": list(range(len(names))),
        "ticktext": list(map(escaped, names)),
        "range": [-0.45, len(names) - 0.45],
    }
    return figure(
        traces, axis | {"gridcolor": GREY, "ticklabeloverflow": "allow"}, {"visible": False}
    )


def comparison(runs: Sequence[tuple[str, Run]]) -> Figure:
    """Draw the best score so far of several named runs in one figure."""
    dashes = ["solid", "dash", "dot", "dashdot", "longdash"]
    traces = [
        _best_line(run, _trial_counts(run), 0)
        | {
            "name": escaped(name, 40),
            "line": {
                "shape": "hv",
                "color": SERIES[i % len(SERIES)],
                "dash": dashes[i % len(dashes)],
                "width": 2.5,
            },
        }
        for i, (name, run) in enumerate(runs)
        if run.records
    ]
    if not traces:
        return message(_NOTHING_YET)
    metrics = ", ".join(dict.fromkeys(run.metric for _, run in runs))
    scores = np.concatenate([run.scores[run.records] for _, run in runs])
    up = titled(escaped(metrics, 40)) | within_bounds(scores)
    return figure(traces, titled("trials ended"), up, showlegend=True)


def _trial_counts(run: Run) -> Array:
    return np.arange(1, len(run.trials) + 1, dtype=np.float64)


def _dots(run: Run, x: Array, start: int) -> list[Json]:
    is_drawn = np.isfinite(run.scores) & np.isfinite(x) & (np.arange(len(x)) >= start)
    is_whole = np.isfinite(run.merits)
    is_constrained = any(trial.violation for trial in run.trials)
    other = "infeasible or pruned" if is_constrained else "pruned (estimated)"

    def trace(name: str, rows: Indices, **marker: object) -> Json:
        xs, ys = to_digits(x[rows], 6), to_digits(run.scores[rows], max(7, run.digits))
        numbers = [run.trials[row].number for row in rows]
        drawn = dots(name, xs, ys, numbers, ": %{y}", size=7, opacity=0.8, **marker)
        return drawn | {"cliponaxis": False}  # the axis may end right above the best dot

    return [
        trace(other, np.flatnonzero(is_drawn & ~is_whole), color=GREY, symbol="circle-open"),
        trace("complete", np.flatnonzero(is_drawn & is_whole), color=BLUE, symbol="circle"),
    ]


def _best_line(run: Run, x: Array, start: int) -> Json:
    rows = [row for row in dict.fromkeys([*run.records, len(x) - 1]) if row >= start]
    return {
        "name": "best so far",
        "mode": "lines" if len(x) > 1 else "lines+markers",
        "x": to_digits(x[rows], 6),
        "y": to_digits(
            run.plan.objectives.score(np.maximum.accumulate(run.merits)[rows]), max(7, run.digits)
        ),
        "line": {"shape": "hv", "color": ORANGE, "width": 2.5},
        "hovertemplate": "%{y}<extra></extra>",
    }


def curves(run: Run, running: Sequence[Trial] = ()) -> Figure:
    """Draw the learning curves of the best trial, the latest others and any still `running`."""
    best = [run.trials[row] for row in run.records[-1:]]
    others = [trial for trial in run.trials if trial.curve and trial not in best][-_MOST_CURVES:]
    if not any(trial.curve for trial in [*best, *others, *running]):
        return message("No trial has reported a step.")
    traces = [
        _lines("stopped early", [t for t in others if t.status != "complete"], GREY, 1, 0.5),
        _lines("complete", [t for t in others if t.status == "complete"], BLUE, 1.3, 0.7),
        _lines("best", best, ORANGE, 3, 1),
    ]
    if running := [trial for trial in running if trial.curve][:_MOST_CURVES]:
        traces.append(_lines("running", running, GREEN, 2, 1))
    return figure(
        traces, titled("step"), curves_axis(run, [*best, *others, *running]), showlegend=True
    )


def curve_of(trial: Trial, metric: str) -> Figure:
    """Draw the learning curve of one trial."""
    line = _lines(f"trial {trial.number}", [trial], BLUE, 2, 1) | {"mode": "lines+markers"}
    return figure([line], titled("step"), titled(escaped(metric, 40)), showlegend=False)


def front(run: Run, x: str | None = None, y: str | None = None) -> Figure:
    """Draw the trials over two objectives, with those on the Pareto front marked."""
    objectives = run.all_objectives
    if len(objectives) < 2:
        raise InputError("A front takes several objectives, and this study has one.")
    for name in filter(None, [x, y]):
        objectives.only(name)  # which refuses an unknown one
    unused = (name for name in objectives.names if name not in (x, y))
    x, y = x or next(unused), y or next(unused)
    if not run.front:
        return message(_NOTHING_YET)
    numbers = {trial.number for trial in run.front}
    beaten = [t for t in run.trials if t.scores and not t.violation and t.number not in numbers]
    infeasible = [t for t in run.trials if t.scores and t.violation]

    def trace(name: str, trials: list[Trial], **marker: object) -> Json:
        xs, ys = (to_digits(t.scores[each] for t in trials if t.scores) for each in (x, y))
        return dots(name, xs, ys, [t.number for t in trials], ": %{x}, %{y}", **marker)

    edge = trace("on the front", run.front, color=ORANGE, size=10)
    if len(objectives) == 2:  # of more, two show no single edge
        edge |= {"mode": "lines+markers", "line": {"color": ORANGE, "width": 1, "dash": "dot"}}
    traces = [
        trace("infeasible", infeasible, color=GREY, symbol="x"),
        trace("beaten", beaten, color=BLUE, size=7, opacity=0.6),
        edge,
    ]
    across, up = (titled(escaped(str(objectives.only(name)), 60)) for name in (x, y))
    return figure(traces, across, up, showlegend=True)


def _lines(name: str, trials: Sequence[Trial], colour: str, width: float, opacity: float) -> Json:
    """Return the curves as one trace with gaps, which draws far quicker than one for each trial."""
    points: list[tuple[int | None, float, int]] = []
    for trial in trials:
        steps = list(trial.curve)
        kept = steps[::-1][:: math.ceil(len(steps) / _MOST_POINTS) or 1][::-1]
        points += [(step, cast(float, trial.curve[step]), trial.number) for step in kept]
        points.append((None, math.nan, trial.number))
    return {
        "name": name,
        "mode": "lines",
        "x": [step for step, _, _ in points],
        "y": to_digits(score for _, score, _ in points),
        "customdata": [number for _, _, number in points],
        "line": {"color": colour, "width": width},
        "opacity": opacity,
        "hovertemplate": "trial %{customdata}, step %{x}: %{y}<extra></extra>",
    }


def filled_pair(run: Run, x: str | None, y: str | None) -> list[str | None]:
    """Default `x` and `y` to the two most important parameters, or to None if there are too few."""
    first, second = [*(importances(run) or run.scales), None, None][:2]
    return [x or first, y or second]


def swarm(run: Run, x: str | None = None, y: str | None = None) -> Figure:
    """Animate the particles over two parameters, with one frame for each round.

    If there is only one parameter, each particle has a row of its own.
    """
    x, y = filled_pair(run, x, y)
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

    def trace(name: str, rows: list[int], **marker: object) -> Json:
        places = to_digits(xs[rows], 3), to_digits(ys[rows], 3)
        return dots(name, *places, numbers[rows].tolist(), "", **marker)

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
        best = [row for row in run.records if row < end][-1:]
        has_failed, outline = np.isnan(run.scores), {"width": 1.5}
        traces = [
            {"type": "scatter", "name": "trail", "mode": "lines", "x": trail[0], "y": trail[1]}
            | {"line": {"color": GREY, "width": 1}, "opacity": 0.6, "hoverinfo": "skip"},
            trace("its own best", own, color=GREEN, symbol="diamond-open", size=13, line=outline),
            trace("particle", [row for row in now if not has_failed[row]], color=BLUE, size=11),
            trace(
                "failed", [row for row in now if has_failed[row]], color=RED, symbol="x", size=10
            ),
            trace("best", best, color=ORANGE, symbol="star", size=24),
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
