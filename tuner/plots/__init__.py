"""The figures of a run, for notebooks, the dashboard and the report.

Each function gives a Plotly figure. A `study` is a `Study` or a fitted `PSOSearchCV`. A `result` is
what `tune` gives, or else the reply of `Client.errors` or, for `columns`, of `Client.job`.
In a notebook it shows itself; elsewhere, call its `show` or `write_html`. Of several
objectives, a figure shows the first unless it is given another as `objective`.

Examples
--------
>>> from tuner import Float, Study, plots
>>> study = Study({"x": Float(0, 1)}, n_trials=12, seed=0)
>>> while trial := study.ask():
...     trial = study.tell(trial, trial.params["x"])
>>> plots.history(study).data[-1].name
'best so far'
"""

from typing import TYPE_CHECKING

from tuner.engine.values import Json
from tuner.errors import InputError
from tuner.plots import figures
from tuner.plots.plotted_run import Drawable, Run

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

    from tuner.tune_result import TuneResult

__all__ = [
    "calibration",
    "columns",
    "confusion",
    "curves",
    "front",
    "history",
    "importance",
    "parallel",
    "parameter",
    "residuals",
    "spread",
    "swarm",
    "thresholds",
    "timeline",
]


def history(study: Drawable, objective: str | None = None) -> "Figure":
    """Plot each trial's score, and the best score so far."""
    return _figure(figures.history(Run.of(study, objective)))


def timeline(study: Drawable, objective: str | None = None) -> "Figure":
    """Plot the best score so far against the elapsed time."""
    return _figure(figures.timeline(Run.of(study, objective)))


def importance(study: Drawable, objective: str | None = None) -> "Figure":
    """Plot how much each parameter mattered for the score."""
    return _figure(figures.importance(Run.of(study, objective)))


def parameter(study: Drawable, name: str, objective: str | None = None) -> "Figure":
    """Plot each trial's score against one parameter."""
    return _figure(figures.parameter(Run.of(study, objective), name))


def parallel(study: Drawable, objective: str | None = None) -> "Figure":
    """Plot the trials in parallel coordinates, each as a line through its parameters."""
    return _figure(figures.parallel(Run.of(study, objective)))


def curves(study: Drawable, objective: str | None = None) -> "Figure":
    """Plot the trials' learning curves, with those that were stopped early faded."""
    return _figure(figures.curves(Run.of(study, objective)))


def front(study: Drawable, x: str | None = None, y: str | None = None) -> "Figure":
    """Plot the trials over two objectives, and mark those on the Pareto front."""
    return _figure(figures.front(Run.of(study), x, y))


def swarm(study: Drawable, x: str | None = None, y: str | None = None) -> "Figure":
    """Animate the particles as they move over two parameters."""
    return _figure(figures.swarm(Run.of(study), x, y))


def spread(study: Drawable) -> "Figure":
    """Plot the swarm's spread and speed, round by round."""
    return _figure(figures.spread(Run.of(study)))


def columns(result: "TuneResult | Json") -> "Figure":
    """Plot each column's permutation importance: the score that is lost when it is shuffled."""
    from tuner.plots import model
    from tuner.tuning.scores import ColumnImportance

    given = result["importance"] if isinstance(result, dict) else result.importance
    return _figure(model.columns([ColumnImportance.model_validate(each) for each in given]))


def confusion(result: "TuneResult | Json") -> "Figure":
    """Plot a classifier's confusion matrix."""
    return _of_errors("confusion", result)


def calibration(result: "TuneResult | Json") -> "Figure":
    """Plot a classifier's probabilities against how often they come true."""
    return _of_errors("calibration", result)


def thresholds(result: "TuneResult | Json") -> "Figure":
    """Plot the precision and the recall of a classifier of two classes at each threshold."""
    return _of_errors("thresholds", result)


def residuals(result: "TuneResult | Json") -> "Figure":
    """Plot a regressor's residuals against its predictions."""
    return _of_errors("residuals", result)


def _of_errors(name: str, result: "TuneResult | Json") -> "Figure":
    # Here, so that the figures of a study load no scikit-learn.
    from tuner.plots import model
    from tuner.tuning.mistakes import Errors

    if (given := result if isinstance(result, dict) else result.errors) is None:
        raise InputError("This model has no verdict whose rows could show how it errs.")
    return _figure(getattr(model, name)(Errors.model_validate(given)))


def _figure(described: Json) -> "Figure":
    import plotly.graph_objects

    return plotly.graph_objects.Figure(described)
