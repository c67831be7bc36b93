"""The figures of a run, for notebooks, the dashboard and the report.

Every function takes a `Study`, a remote study or a fitted `PSOSearchCV`, and gives a Plotly figure.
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
from tuner.plots import figures, particles, trainings
from tuner.plots.run import Drawable, Run

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

__all__ = [
    "curves",
    "front",
    "history",
    "importance",
    "parallel",
    "parameter",
    "spread",
    "swarm",
    "timeline",
]


def history(study: Drawable, objective: str | None = None) -> "Figure":
    """Each trial's score, and the best so far."""
    return _figure(figures.history(Run.of(study, objective)))


def timeline(study: Drawable, objective: str | None = None) -> "Figure":
    """The best score against time."""
    return _figure(figures.timeline(Run.of(study, objective)))


def importance(study: Drawable, objective: str | None = None) -> "Figure":
    """Which parameters mattered."""
    return _figure(figures.importance(Run.of(study, objective)))


def parameter(study: Drawable, name: str, objective: str | None = None) -> "Figure":
    """The score against one parameter."""
    return _figure(figures.parameter(Run.of(study, objective), name))


def parallel(study: Drawable, objective: str | None = None) -> "Figure":
    """Trials as lines through all parameters."""
    return _figure(figures.parallel(Run.of(study, objective)))


def curves(study: Drawable, objective: str | None = None) -> "Figure":
    """The learning curves, with those that were stopped early faded."""
    return _figure(trainings.curves(Run.of(study, objective)))


def front(study: Drawable, x: str | None = None, y: str | None = None) -> "Figure":
    """The trials over two objectives, and which of them are on the front."""
    return _figure(trainings.front(Run.of(study), x, y))


def swarm(study: Drawable, x: str | None = None, y: str | None = None) -> "Figure":
    """The particles moving over two parameters."""
    return _figure(particles.swarm(Run.of(study), x, y))


def spread(study: Drawable) -> "Figure":
    """The swarm's spread and speed, round by round."""
    return _figure(particles.spread(Run.of(study)))


def _figure(described: Json) -> "Figure":
    import plotly.graph_objects

    return plotly.graph_objects.Figure(described)
