"""The progress bar of a run, for terminals and notebooks."""

import math
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from tuner.rounding import score_text
from tuner.study import Study

_LOG_SECONDS = 10.0


class ProgressBar:
    """Trials, the best score so far and the time left, on stderr. A log gets plain lines."""

    def __init__(self, metric: str) -> None:
        self._metric = metric
        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self._is_live = console.is_terminal or console.is_jupyter
        text = TextColumn("{task.description}", markup=False)
        self._bar = Progress(
            BarColumn(24),
            text,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not self._is_live,
        )
        self._task = self._bar.add_task("Starting", total=None)
        self._first: tuple[int, float] | None = None
        self._logged_at = -math.inf

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def say(self, text: str) -> None:
        self._bar.update(self._task, description=text)
        if not self._is_live:
            self._bar.console.print(text, soft_wrap=True)

    def update(self, study: Study) -> None:
        done, best, plan, now = study.trials_done, study.best, study.plan, time.monotonic()
        self._first = self._first or (done, now)
        left = max(0, (plan.time_budget or math.inf) - study.seconds)
        if plan.n_trials and done > self._first[0]:
            pace = (now - self._first[1]) / (done - self._first[0])
            left = min(left, pace * (plan.n_trials - done))
        share = max(
            done / (plan.n_trials or math.inf), study.seconds / (plan.time_budget or math.inf)
        )
        parts = [f"{done}/{plan.n_trials} trials" if plan.n_trials else f"{done} trials"]
        if best:
            parts.append(f"best {self._metric} {score_text(best.score)}")
        if math.isfinite(left):
            parts.append(f"{timedelta(seconds=round(left))} left")
        self._bar.update(self._task, total=1, completed=share)
        if self._is_live or now - self._logged_at >= _LOG_SECONDS or done == plan.n_trials:
            self._logged_at = now
            self.say(", ".join(parts))
