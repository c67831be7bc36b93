"""The progress bar of a run, for terminals, notebooks and logs."""

import html
import math
import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from tuner.errors import printable
from tuner.study.state import AskAndTell
from tuner.utils.rounding import counted, score_text

_LOG_SECONDS = 10.0
"""The least time between two updates in a log, which keeps every line."""
_NOTEBOOK_SECONDS = 0.2
"""The least time between two updates in Jupyter, which drops a flood of output."""


class ProgressBar:
    """A bar on standard error with the trials done, the best score and the time left."""

    def __init__(self, metric: str, is_shown: bool = True) -> None:
        self._metric, self._is_shown = metric, is_shown
        self._console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._bar = Progress(
            BarColumn(24),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            redirect_stdout=bool(sys.stdout and sys.stdout.isatty()),  # to print above the bar
            disable=not (is_shown and self._console.is_terminal) or self._console.is_jupyter,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._cell = None
        self._share = 0.0
        self._first: tuple[int, float] | None = None
        """The number of trials done, and the time, at the first update."""
        self._said_at, self._said_of = -math.inf, -1

    def __enter__(self) -> Self:
        if self._is_shown and self._console.is_jupyter:  # rich would need ipywidgets there
            from IPython.display import display

            self._cell = display(_as_html(0, "Starting"), raw=True, display_id=True)
        elif not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._cell:
            self._cell.update({"text/plain": ""}, raw=True)
        elif not self._bar.disable:
            self._bar.stop()

    def say(self, text: str) -> None:
        """Replace the text beside the bar."""
        if self._cell:
            self._cell.update(_as_html(self._share, text), raw=True)
        elif not self._bar.disable:
            self._bar.update(self._task, description=text, total=1, completed=self._share)
        elif self._is_shown:
            self._console.print(text, soft_wrap=True)

    def log(self, text: str) -> None:
        """Print a line that stays above the bar."""
        if self._is_shown:
            self._console.print(printable(text), soft_wrap=True)

    def update(self, study: AskAndTell) -> None:
        if self._is_shown:
            plan, best = study.plan, study.best
            front = f"{len(study.front)} on the front" if len(plan.objectives) > 1 else None
            done = study.trials_done, plan.n_trials, study.seconds, plan.time_budget
            self.show(*done, best.score if best and not front else None, front)

    def show(
        self,
        done: int,
        n_trials: int | None,
        seconds: float,
        time_budget: float | None,
        best: float | None,
        remark: str | None,
    ) -> None:
        budget, now = time_budget or math.inf, time.monotonic()
        self._first = self._first or (done, now)
        self._share = max(done / (n_trials or math.inf), seconds / budget)
        left = budget - seconds
        if n_trials and done > self._first[0]:
            pace = (now - self._first[1]) / (done - self._first[0])
            left = min(left, pace * (n_trials - done))
        parts = [f"{done}/{counted(n_trials, 'trial')}" if n_trials else counted(done, "trial")]
        if best is not None:
            parts.append(f"best {self._metric} {score_text(best)}")
        if remark:
            parts.append(printable(remark))
        if math.isfinite(left):
            parts.append(f"{timedelta(seconds=round(max(0, left)))} left")
        pause = _NOTEBOOK_SECONDS if self._cell else _LOG_SECONDS if self._bar.disable else 0
        is_last = done == n_trials and done != self._said_of
        if now - self._said_at >= pause or is_last:
            self._said_at, self._said_of = now, done
            self.say(", ".join(parts))


def _as_html(share: float, text: str) -> dict[str, str]:
    bar = f'<progress value="{share:.3f}"></progress> {html.escape(text)}'
    return {"text/html": bar, "text/plain": text}
