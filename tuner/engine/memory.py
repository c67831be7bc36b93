"""The storage of a run that has no database."""

from contextlib import AbstractContextManager, nullcontext

from tuner.engine.curve import StepReport
from tuner.engine.plan import StopReason
from tuner.engine.protocols import Snapshot, Transaction
from tuner.engine.trial import Trial


class MemoryStorage:
    """A `Storage` that holds little but the budgets, since the run's history has the trials."""

    job_id = None

    def __init__(self, n_trials: int | None, time_budget: float | None) -> None:
        self.snapshot = Snapshot(n_trials, time_budget)
        self._released: set[int] = set()

    def transaction(
        self, *, write: bool, from_start: bool = False, is_durable: bool = True
    ) -> AbstractContextManager[Transaction]:
        return nullcontext(self)

    def reclaim(self) -> int | None:
        number = min(self._released, default=None)
        self._released -= {number}
        return number

    def is_taken_over(self, number: int) -> bool:
        return False

    def add(self, trial: Trial) -> None:
        pass

    def report(self, report: StepReport) -> None:
        pass

    def release(self, number: int) -> None:
        self._released.add(number)

    def finish(self, trial: Trial) -> None:
        self._released.discard(trial.number)

    def extend(self, n_trials: int, time_budget: float | None) -> None:
        self.snapshot = Snapshot(n_trials, time_budget)

    def drop_open(self) -> None:
        pass

    def summarise(
        self, trials_done: int, best: Trial | None, seconds: float, ended: StopReason | None
    ) -> None:
        pass
