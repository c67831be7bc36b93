"""Each figure once, for notebooks, the dashboard and the report.

    from tuner import plots
    plots.history(study).show()

Every function takes a `Study`, a remote study or a fitted `PSOSearchCV`, and gives a Plotly figure.
"""

from typing import Any

from tuner.plots import figures, particles
from tuner.plots.run import Run

__all__ = ["history", "importance", "parallel", "parameter", "spread", "swarm", "timeline"]


def history(study: Any) -> Any:
    """Each trial's score, and the best so far."""
    return _figure(figures.history(Run.of(study)))


def timeline(study: Any) -> Any:
    """The best score against time."""
    return _figure(figures.timeline(Run.of(study)))


def importance(study: Any) -> Any:
    """Which parameters mattered."""
    return _figure(figures.importance(Run.of(study)))


def parameter(study: Any, name: str) -> Any:
    """The score against one parameter."""
    return _figure(figures.parameter(Run.of(study), name))


def parallel(study: Any) -> Any:
    """Trials as lines through all parameters."""
    return _figure(figures.parallel(Run.of(study)))


def swarm(study: Any, x: str | None = None, y: str | None = None) -> Any:
    """The particles moving over two parameters."""
    return _figure(particles.swarm(Run.of(study), x, y))


def spread(study: Any) -> Any:
    """The swarm's spread and speed, round by round."""
    return _figure(particles.spread(Run.of(study)))


def _figure(described: dict[str, Any]) -> Any:
    import plotly.graph_objects

    return plotly.graph_objects.Figure(described)
