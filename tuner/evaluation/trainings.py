"""Running a study's trials as trainings: ask, pass each step on to the study, tell.

The steps of a training build on each other, so each trial has one worker from start to end. They
last from seconds to hours, so a worker that is free gets a new trial at once, and does not wait for
its turn as folds do in `loop`. With one worker, the trials are those of a plain ask and tell.
"""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tuner.engine.trial import Outcome, Trial
from tuner.errors import ConflictError, InputError, TunerError, storable
from tuner.evaluation.interface import AskAndTell
from tuner.evaluation.loop import Hooks
from tuner.evaluation.training import Step, Training
from tuner.evaluation.workers import POLL_SECONDS, Failure, Workers, call

MOST_FIRST_FAILURES = 20
"""If so many trials fail before any other ends, the function is broken and the budget is spared."""
_CANCEL_SECONDS = 1.0
"""Between looks at whether the study was cancelled, which may take a request."""


@dataclass
class Trainings:
    study: AskAndTell
    workers: Workers
    """They hold a `Training`."""
    n_trials: float = math.inf
    timeout: float | None = None
    prunes: bool = True
    hooks: Hooks = field(default_factory=Hooks)

    def __post_init__(self) -> None:
        self.first_failures: list[Trial] | None = []
        """None once a trial has ended otherwise."""
        self._open: dict[int, Step | None] = {}
        """With the latest step of each."""
        self._asked, self._is_asking = 0, True
        self._looked_at = time.monotonic()
        self._trouble: TunerError | None = None
        self.workers.on_check_in = self._on_step

    def run(self) -> None:
        """Until no trial is left. After Ctrl-C or a cancel, the open ones go back to the study."""
        try:
            with self.workers:
                self._ask()
                while (self._open or self._is_asking) and not self._is_cancelled():
                    self.hooks.on_tick()
                    ended = self.workers.collect(POLL_SECONDS)
                    if self._trouble:
                        raise self._trouble
                    for number, result in ended:
                        self._tell(number, result)
                    self._ask()
        finally:
            with suppress(TunerError):  # they also go back once this process has ended
                for number in self._open:
                    self.study.release(number)

    def _ask(self) -> None:
        while self._is_asking and self.workers.idle > 0:
            # One of our own comes back if its lease ran out, as while a laptop sleeps.
            if (trial := self.study.ask()) and trial.number not in self._open:
                self._open[trial.number], self._asked = None, self._asked + 1
                training = replace(call(Training.run, trial), timeout=self.timeout)
                self.workers.start(trial.number, training)
            self._is_asking = trial is not None and self._asked < self.n_trials

    def _on_step(self, number: int, step: Step) -> bool:
        before = self._open[number]
        if before and step.step <= before.step:  # Dask has started it again on another machine
            return True
        self._open[number] = step
        try:
            self.study.report(number, step.score, step.step)
            return not (self.prunes and self.study.should_prune(number))
        except ConflictError:  # it was handed out again, and another process was quicker
            return False
        except InputError:  # its curve is full or another process's, but its result still counts
            return True
        except TunerError as error:  # raised inside the training, it would count against the trial
            self._trouble = error
            return False

    def _tell(self, number: int, result: Outcome | Failure) -> None:
        if isinstance(result, Failure):
            notes = latest.notes if (latest := self._open[number]) else {}
            result = Outcome("failed", error=storable(result.reason), notes=notes)
        with suppress(ConflictError):
            self._count(trial := self.study.tell(number, result))
            self.hooks.on_trial(trial)
        del self._open[number]

    def _count(self, trial: Trial) -> None:
        if self.first_failures is None or trial.status != "failed":
            self.first_failures = None
        else:
            self.first_failures.append(trial)
            self._is_asking &= len(self.first_failures) < MOST_FIRST_FAILURES

    def _is_cancelled(self) -> bool:
        if time.monotonic() < self._looked_at + _CANCEL_SECONDS:
            return False
        self._looked_at = time.monotonic()
        return self.study.stop_reason == "cancelled"
