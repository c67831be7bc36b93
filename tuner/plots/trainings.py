"""The figures of a training loop: learning curves, and the front of several objectives."""

import math
from collections.abc import Sequence
from typing import cast

from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.plots.plotted_run import Run
from tuner.plots.scales import escaped
from tuner.plots.style import BLUE, GREEN, GREY, ORANGE, Figure, figure, message, titled, to_digits

_MOST_CURVES, _MOST_POINTS = 200, 100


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
    return figure(traces, titled("step"), titled(escaped(run.metric, 40)), showlegend=True)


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
        return message("No trial has a score yet.")
    numbers = {trial.number for trial in run.front}
    beaten = [t for t in run.trials if t.scores and not t.violation and t.number not in numbers]
    edge = _dots("on the front", run.front, x, y, color=ORANGE, size=10)
    if len(objectives) == 2:  # of more, two show no single edge
        edge |= {"mode": "lines+markers", "line": {"color": ORANGE, "width": 1, "dash": "dot"}}
    traces = [
        _dots(
            "infeasible",
            [t for t in run.trials if t.scores and t.violation],
            x,
            y,
            color=GREY,
            symbol="x",
        ),
        _dots("beaten", beaten, x, y, color=BLUE, size=7, opacity=0.6),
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


def _dots(name: str, trials: list[Trial], x: str, y: str, **marker: object) -> Json:
    return {
        "name": name,
        "mode": "markers",
        "x": to_digits(trial.scores[x] for trial in trials if trial.scores),
        "y": to_digits(trial.scores[y] for trial in trials if trial.scores),
        "customdata": [trial.number for trial in trials],
        "marker": marker,
        "hovertemplate": "trial %{customdata}: %{x}, %{y}<extra></extra>",
    }
