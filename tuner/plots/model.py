"""The figures of a table's model: its columns' importance, and its errors on the verdict's rows."""

from collections.abc import Callable, Sequence

from tuner.engine.values import Json
from tuner.plots.style import (
    BLUE,
    GREY,
    ORANGE,
    Figure,
    bars,
    escaped,
    figure,
    message,
    titled,
    to_digits,
)
from tuner.tuning.mistakes import Errors
from tuner.tuning.scores import ColumnImportance

_MOST_COLUMNS = 15
_UNIT = {"range": [-0.02, 1.02]}


def columns(importance: Sequence[ColumnImportance]) -> Figure:
    """Draw the permutation importance of the most important columns, with their intervals."""
    if not (top := importance[:_MOST_COLUMNS]):
        return message("Without a verdict, there are no unseen rows to measure it on.")
    ends = {
        "array": to_digits((each.high - each.loss for each in top[::-1]), 3),
        "arrayminus": to_digits((each.loss - each.low for each in top[::-1]), 3),
        "color": GREY,
    }
    names, losses = [each.column for each in top], to_digits((each.loss for each in top), 4)
    return bars(names, losses, titled("loss when shuffled"), "%{x}", error_x=ends)


def confusion(errors: Errors) -> Figure:
    """Draw the confusion matrix as a heat map."""
    if errors.confusion is None:
        return message("A confusion matrix is for classes.")
    rows, places = errors.confusion.rows, list(range(len(errors.confusion.classes)))
    cells = {
        "type": "heatmap",
        # Coloured by the share of its true class, so that a rare class shows too.
        "z": [to_digits((count / (sum(row) or 1) for count in row), 3) for row in rows],
        "text": [[f"{count:g}" for count in row] for row in rows],
        "texttemplate": "%{text}",
        "colorscale": [[0, "#DCEAF4"], [1, BLUE]],  # opaque, so that counts show on a dark page
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "hovertemplate": "%{text} rows, %{z:.0%} of the class<extra></extra>",
    }
    axis = {
        "tickvals": places,
        "ticktext": list(map(escaped, errors.confusion.classes)),
        "showgrid": False,
    }
    return figure(
        [cells], titled("predicted") | axis, titled("true") | axis | {"autorange": "reversed"}
    )


def calibration(errors: Errors) -> Figure:
    """Draw the predicted probabilities against the observed frequencies."""
    if not errors.calibration:
        return message("Calibration is for classes.")
    ideal = {"name": "ideal", "mode": "lines", "x": [0, 1], "y": [0, 1]}
    bins = {
        "name": "the model",
        "mode": "lines+markers",
        "x": to_digits((each.probability for each in errors.calibration), 3),
        "y": to_digits((each.observed for each in errors.calibration), 3),
        "text": [str(each.rows) for each in errors.calibration],
        "line": {"color": BLUE},
        "hovertemplate": "%{x} given, %{y} seen in %{text} rows<extra></extra>",
    }
    traces: list[Json] = [ideal | {"line": {"color": GREY, "dash": "dot"}}, bins]
    return figure(
        traces, titled("probability given") | _UNIT, titled("share that came true") | _UNIT
    )


def thresholds(errors: Errors) -> Figure:
    """Draw the precision and the recall against the threshold."""
    if not errors.cuts:
        return message("A threshold is for two classes.")
    traces = [
        {
            "name": name,
            "mode": "lines",
            "x": [cut.threshold for cut in errors.cuts],
            "y": to_digits((getattr(cut, name) for cut in errors.cuts), 3),
            "line": {"color": colour, "dash": dash},
        }
        for name, colour, dash in [("precision", BLUE, "solid"), ("recall", ORANGE, "dash")]
    ]
    return figure(traces, titled("threshold") | _UNIT, _UNIT, hovermode="x")


def residuals(errors: Errors) -> Figure:
    """Draw the residuals against the predictions."""
    if not errors.residuals:
        return message("Residuals are for a regression.")
    predicted, misses = zip(*errors.residuals, strict=True)
    dots = {
        "mode": "markers",
        "x": to_digits(predicted),
        "y": to_digits(misses),
        "marker": {"color": BLUE, "size": 6, "opacity": 0.5},
        "hovertemplate": "%{x}, off by %{y}<extra></extra>",
    }
    y = titled("true less predicted") | {"zeroline": True, "zerolinecolor": GREY}
    return figure([dots], titled("predicted"), y)


def figures_of(errors: Errors) -> dict[str, Figure]:
    """Return the figures of errors that suit the model's task, by their titles."""
    suited: list[tuple[str, Callable[[Errors], Figure], object]] = [
        ("Confusion", confusion, errors.confusion),
        ("Calibration", calibration, errors.calibration),
        ("Precision and recall", thresholds, errors.cuts),
        ("Residuals", residuals, errors.residuals),
    ]
    return {title: draw(errors) for title, draw, has_data in suited if has_data}
