"""The figures of scores and parameters.

Those that take `start` draw only the trials from that index on, always with the same traces, so a
live page can append the result to what it has.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from tuner.engine.arrays import Array, Indices
from tuner.engine.values import Json
from tuner.plots.plotted_run import Run
from tuner.plots.scales import INACTIVE_PLACE, escaped
from tuner.plots.style import BLUE, GREY, ORANGE, SERIES, Figure, figure, message, titled, to_digits

_NOTHING_YET = "No trial has a score yet."
_FEWEST_FOR_IMPORTANCE = 12
_MOST_FOR_IMPORTANCE = 1000
_MOST_PARAMETERS = 12
_BEST_LINES, _OTHER_LINES = 10, 100


def history(run: Run, start: int = 0) -> Figure:
    """Draw each trial's score and the best so far, against the number of trials that have ended."""
    if not run.records:
        return message(_NOTHING_YET)
    ended = _trial_counts(run)
    traces = [*_dots(run, ended, start), _best_line(run, ended, start)]
    return figure(traces, titled("trials ended"), _score_axis(run))


def timeline(run: Run, start: int = 0) -> Figure:
    """Draw the best score so far against the elapsed seconds."""
    if not run.records:
        return message(_NOTHING_YET)
    seconds = np.array([trial.elapsed or 0 for trial in run.trials])
    axis = titled("seconds") | {"rangemode": "tozero"}
    return figure(
        [_best_line(run, seconds, start)], axis, titled(escaped(run.metric, 40)), showlegend=True
    )


def parameter(run: Run, name: str, start: int = 0) -> Figure:
    """Draw each trial's score against one parameter."""
    axis = run.scale(name).axis(name)
    if not run.records:
        return message(_NOTHING_YET)
    return figure(_dots(run, run.places[name], start), axis, _score_axis(run), showlegend=False)


def importance(run: Run) -> Figure:
    """Draw the parameters' `importances` as bars."""
    shares = importances(run)
    if not shares:
        return message(
            "It takes two parameters and a dozen scores that differ<br>to tell which matter."
        )
    names = list(shares)[:_MOST_PARAMETERS][::-1]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": to_digits((shares[name] for name in names), 3),
        "y": list(range(len(names))),
        "marker": {"color": BLUE},
        "hovertemplate": "%{x:.0%}<extra></extra>",
    }
    y = {
        "tickvals": bars["y"],
        "ticktext": [f"{escaped(name)} " for name in names],
        "showgrid": False,
    }
    return figure([bars], titled("share of the differences in score") | {"tickformat": ".0%"}, y)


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
    return figure(traces, titled("trials ended"), titled(escaped(metrics, 40)), showlegend=True)


def _trial_counts(run: Run) -> Array:
    return np.arange(1, len(run.trials) + 1, dtype=np.float64)


def _dots(run: Run, x: Array, start: int) -> list[Json]:
    is_drawn = np.isfinite(run.scores) & np.isfinite(x) & (np.arange(len(x)) >= start)
    is_whole = np.isfinite(run.merits)
    is_constrained = any(trial.violation for trial in run.trials)
    other = "infeasible or pruned" if is_constrained else "pruned (estimated)"
    return [
        {
            "name": name,
            "mode": "markers",
            "x": to_digits(x[rows], 6),
            "y": to_digits(run.scores[rows], max(7, run.digits)),
            "customdata": [run.trials[row].number for row in rows],
            "marker": {"color": colour, "size": 7, "symbol": symbol, "opacity": 0.8},
            "hovertemplate": "trial %{customdata}: %{y}<extra></extra>",
        }
        for name, colour, symbol, rows in [
            (other, GREY, "circle-open", np.flatnonzero(is_drawn & ~is_whole)),
            ("complete", BLUE, "circle", np.flatnonzero(is_drawn & is_whole)),
        ]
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


def _score_axis(run: Run) -> Json:
    """Return an axis that hides the worst outliers, which a double click shows again."""
    merits = run.plan.objectives.merit(run.scores[np.isfinite(run.scores)])
    best, usual = float(merits.max()), float(np.quantile(merits, 0.25))
    floor = usual - 2 * (best - usual)
    axis = titled(escaped(run.metric, 40))
    if not merits.min() < floor < best or not math.isfinite(floor):
        return axis
    return axis | {
        "range": sorted(
            run.plan.objectives.score(end) for end in (floor, best + (best - floor) / 15)
        )
    }
