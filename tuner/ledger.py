"""Where a study writes its trials. This base keeps nothing; the store's subclass keeps all."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tuner.engine.plan import StopReason
from tuner.engine.trial import Trial


@dataclass
class Entry:
    """One transaction: what others have written since the last one, and a place to write."""

    n_trials: int | None
    time_budget: float | None
    seconds: float = 0.0
    is_cancelled: bool = False
    news: list[Trial] = field(default_factory=list)
    """Trials that began or ended elsewhere, in that order, with their parameters as JSON."""

    def reclaim(self) -> int | None:
        """Take over an open trial whose holder is gone, and give its number."""
        return None

    def add(self, trial: Trial) -> None:
        """Write a trial that has just been asked."""

    def finish(self, trial: Trial) -> None:
        """Write a trial's result."""

    def extend(self, n_trials: int, time_budget: float | None) -> None:
        """Set new budgets."""
        self.n_trials, self.time_budget = n_trials, time_budget

    def drop_open(self) -> None:
        """Forget the open trials."""

    def summarise(
        self, trials_done: int, best: Trial | None, seconds: float, ended: StopReason | None
    ) -> None:
        """Write where the run stands."""


class Ledger:
    job_id: int | None = None

    def __init__(self, n_trials: int | None, time_budget: float | None) -> None:
        self._budgets = n_trials, time_budget

    @contextmanager
    def entry(self, *, write: bool, from_start: bool = False) -> Iterator[Entry]:
        entry = Entry(*self._budgets)
        yield entry
        self._budgets = entry.n_trials, entry.time_budget
