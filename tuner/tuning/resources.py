"""What the caller of a job provides: a place to run, and callbacks that follow the job."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tuner.study.state import StudyState


@dataclass(frozen=True)
class Resources:
    """Where a job runs, and within which limits. Short of those, none of it changes a trial."""

    workers: int | None = None
    cluster: str | None = None
    fit_seconds: float | None = None
    fit_bytes: int | None = None
    most_trials: float = math.inf


@dataclass(frozen=True)
class Listener:
    """The callbacks that follow a job. Each may stop the job by raising."""

    on_trial: Callable[[StudyState], object] = lambda study: None
    on_stage: Callable[[str], object] = lambda stage: None
    on_tick: Callable[[], object] = lambda: None
    """It is called several times a second."""
    pauses: Callable[[], bool] = lambda: False
    """While it is true, the search finishes its open trials and then raises `PausedError`."""
    finishes_if_interrupted: bool = False
    """Whether Ctrl-C ends only the search, and the best trial so far is still delivered."""


class PausedError(Exception):
    """The search has more to do, and can go on from its finished trials."""
