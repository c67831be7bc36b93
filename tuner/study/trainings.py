"""Running a study's trials as trainings: ask, pass each step on to the study, tell.

The steps of a training build on each other, so each trial has one worker from start to end. They
last from seconds to hours, so a worker that is free gets a new trial at once, and does not wait for
its turn as folds do in `loop`. With one worker, the trials are those of a plain ask and tell.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace

from tuner.engine.trial import Outcome, Trial
from tuner.errors import ConflictError, InputError, TunerError
from tuner.study.loop import commonest_failure
from tuner.study.progress import ProgressBar
from tuner.study.state import AskAndTell
from tuner.study.training import Step, Training
from tuner.workers.calls import POLL_SECONDS, Failure, Workers, call

_MOST_FIRST_FAILURES = 20
"""If this many trials fail before any ends otherwise, the run stops to spare the budget."""
_SHOW_SECONDS = 0.5
"""The least time between two updates of the bar, which on a service take requests."""
_STUDY_POLL_SECONDS = 1.0
"""The time between checks for a cancel or a lost trial, each of which may take a request."""


@dataclass
class Trainings:
    """The loop that runs a study's trials on `workers`, which must hold a `Training`."""

    study: AskAndTell
    workers: Workers
    n_trials: float = math.inf
    timeout: float | None = None
    prunes: bool = True
    is_shown: bool = True

    def __post_init__(self) -> None:
        self._first_failures: list[Trial] | None = []
        """The failed trials while all have failed, and None once one has ended otherwise."""
        self._open: set[int] = set()
        self._latest_steps: dict[int, Step] = {}
        self._dropped: set[int] = set()
        """Open trials that were stopped through no fault of theirs, and so have no result."""
        self._asked, self._is_asking = 0, True
        self._is_cancelled = False
        self._polled_at, self._shown_at = time.monotonic(), -math.inf
        self._bar = ProgressBar(
            next(iter(self.study.plan.objectives.names), "score"), self.is_shown
        )
        self._study_error: TunerError | None = None
        self.workers.on_check_in = self._on_step

    def run(self) -> str | None:
        """Run until no trial is left, and return a message if they all failed.

        After Ctrl-C or a cancel, the open trials are released.
        """
        try:
            with self._bar, self.workers:
                self._ask()
                while (self._open or self._is_asking) and not self._is_cancelled:
                    self._show()
                    ended = self.workers.collect(POLL_SECONDS)
                    if self._study_error:
                        raise self._study_error
                    for number, result in ended:
                        self._tell(number, result)
                    self._poll_study()
                    self._ask()
        finally:
            with suppress(TunerError):  # they also go back once this process has ended
                for number in self._open:
                    self._release(number)
        if not (failures := self._first_failures):
            return None
        stopped = ", so no more were run" * (len(failures) >= _MOST_FIRST_FAILURES)
        return f"Every trial failed{stopped}. {commonest_failure(failures)}"

    def _show(self) -> None:
        if time.monotonic() > self._shown_at + _SHOW_SECONDS:
            self._shown_at = time.monotonic()
            self._bar.update(self.study)

    def _ask(self) -> None:
        while self._is_asking and self.workers.idle > 0:
            # One of our own comes back if its lease ran out, as while a laptop sleeps.
            if (trial := self.study.ask()) and trial.number not in self._open:
                self._open.add(trial.number)
                self._latest_steps.pop(trial.number, None)
                self._asked += 1
                training = replace(call(Training.run, trial), timeout=self.timeout)
                self.workers.start(trial.number, training)
            self._is_asking = trial is not None and self._asked < self.n_trials

    def _on_step(self, number: int, step: Step) -> bool:
        """Report a step, and return whether its training should go on."""
        if number not in self._open:
            return False
        before = self._latest_steps.get(number)
        if before and step.step <= before.step:  # Dask has started it again on another machine
            return True
        self._latest_steps[number] = step
        try:
            with suppress(InputError):  # its curve is full, but its result still counts
                self.study.report(number, step.score, step.step)
            if not self.study.should_prune(number):
                return True
            if self.study.stop_reason == "cancelled":  # which is also a reason to advise that
                self._dropped.add(number)
            return not (self.prunes or number in self._dropped)
        except ConflictError:  # another process has taken it over
            self._dropped.add(number)
            return False
        except TunerError as error:  # raised inside the training, it would count against the trial
            self._study_error = error
            return False

    def _tell(self, number: int, result: Outcome | Failure) -> None:
        latest = self._latest_steps.pop(number, None)
        if isinstance(result, Failure):
            notes = latest.notes if latest else None
            result = self.study.plan.objectives.outcome(None, result.reason, notes=notes)
        if number in self._dropped:
            self._dropped.remove(number)
            self._release(number)
        else:
            with suppress(ConflictError):
                self._count(trial := self.study.tell(number, result))
                if trial.error:
                    self._bar.log(f"Trial {number} failed. {trial.error}")
                self._show()
        self._open.remove(number)

    def _release(self, number: int) -> None:
        with suppress(ConflictError):  # another process has it already
            self.study.release(number)

    def _count(self, trial: Trial) -> None:
        if self._first_failures is None or trial.status != "failed":
            self._first_failures = None
        else:
            self._first_failures.append(trial)
            self._is_asking &= len(self._first_failures) < _MOST_FIRST_FAILURES

    def _poll_study(self) -> None:
        """Notice a cancel or a lost trial, also while the trainings report nothing."""
        if time.monotonic() < self._polled_at + _STUDY_POLL_SECONDS:
            return
        self._polled_at = time.monotonic()
        self._is_cancelled = self.study.stop_reason == "cancelled"
        for number in list(filter(self.study.has_lost, self._open)):
            self._open.remove(number)
            self._dropped.discard(number)
            self.workers.abandon(number)
