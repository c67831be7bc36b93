"""The four interfaces that a search is built from.

    Sampler     proposes the next trial            tuner.swarm
    Evaluator   measures a trial, step by step     tuner.search.evaluator, tuner.tuning.fitting
    Pruner      stops a trial that will not win    tuner.pruning
    Storage     keeps the trials                   MemoryStorage, tuner.store.storage

The loop in `tuner.study.loop` joins them, and knows nothing of folds, tables or SQL.
"""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Protocol

from tuner.engine.curve import StepReport
from tuner.engine.earlier import LearnedFrom
from tuner.engine.plan import RuleStop, StopReason
from tuner.engine.trial import Measurement, Outcome, Trial, TrialStatus
from tuner.engine.values import Params


class Sampler(Protocol):
    """Proposes trials. It keeps no state that its plan and the history could not rebuild."""

    def propose(self, number: int) -> Trial | None:
        """Return the trial of this number, or None if no new parameter set can be found."""

    def stop_rule(self) -> RuleStop | None:
        """Return the name of the stop rule that is met now, if one is."""

    def learned_from(self) -> list[LearnedFrom]:
        """Return the plan's earlier studies, each with how far it is trusted now."""


class Evaluator(Protocol):
    """Measures parameter sets. A *step* is one measurement, such as a fold's score.

    It is copied to each worker once, and steps may be measured in any order.
    """

    @property
    def n_steps(self) -> int:
        """How many measurements make a trial complete."""

    def measure(self, params: Params, step: int) -> Measurement:
        """Measure one step. An exception fails the trial."""

    def outcome(
        self, status: TrialStatus, measured: Mapping[int, Measurement], error: str | None
    ) -> Outcome:
        """Return a trial's result, given the measurements of the steps that counted."""


@dataclass(frozen=True)
class Estimate:
    """What a pruned trial would probably have scored."""

    score: float
    uncertainty: float
    """The estimate's relative variance, from 0 for a complete trial to 1 after a single step."""
    cost: float = 1.0
    """For a training, the share of its steps that it took."""


class Pruner(Protocol):
    """Decides when to stop a trial, from its steps' merits, for which higher is better.

    Its answers may depend only on the trials that it has learned, so that a resumed run prunes the
    same ones.
    """

    def __init__(self, n_steps: int) -> None: ...

    @property
    def step_order(self) -> list[int]:
        """The order in which a new trial should take its steps."""

    @property
    def best(self) -> Mapping[int, float]:
        """The merits to beat, by step. Spare workers run ahead on trials that beat them."""

    def learn(self, merits: list[float]) -> None:
        """Take note of a complete trial, with a merit for every step."""

    def stops_after(self, order: list[int], merits: Sequence[float]) -> int | None:
        """Return after how many steps a trial should stop, or None if it should go on.

        `merits` belong to the first steps of `order`, and may be empty. Several steps may arrive at
        once, so the answer must be the earliest point at which to stop. Otherwise the trials would
        depend on the workers.
        """


@dataclass
class Snapshot:
    """A stored run, as one transaction finds it."""

    n_trials: int | None
    time_budget: float | None
    seconds: float = 0.0
    is_cancelled: bool = False
    news: Sequence[Trial] = ()
    """The trials that began or ended elsewhere, in that order, with their parameters as JSON."""
    reports: Sequence[StepReport] = ()
    """What the open trials have reported elsewhere, in order."""


class Transaction(Protocol):
    """Access to a stored run, whose writes are committed together or not at all."""

    snapshot: Snapshot

    def reclaim(self) -> int | None:
        """Take over an open trial whose holder is gone, and give its number."""

    def is_taken_over(self, number: int) -> bool:
        """Return whether the caller once held this open trial, and another has taken it since."""

    def add(self, trial: Trial) -> None:
        """Write a trial that has just been asked, or whose result comes from elsewhere."""

    def report(self, report: StepReport) -> None:
        """Write a step of an open trial."""

    def release(self, number: int) -> None:
        """Give up an open trial, so that it can be reclaimed at once."""

    def finish(self, trial: Trial) -> None:
        """Write a trial's result."""

    def extend(self, n_trials: int, time_budget: float | None) -> None:
        """Set new budgets."""

    def drop_open(self) -> None:
        """Forget the open trials."""

    def summarise(
        self, trials_done: int, best: Trial | None, seconds: float, ended: StopReason | None
    ) -> None:
        """Write the run's progress: its trials done, best trial, time and reason to stop."""

    def record_trust(self, learned_from: Sequence[LearnedFrom]) -> None:
        """Write how far each earlier study is trusted now."""


class Storage(Protocol):
    """Where one run's trials are kept. Other processes may write to it too."""

    @property
    def job_id(self) -> int | None:
        """The id of the stored job, or None if nothing outlives this process."""

    def transaction(
        self, *, write: bool, from_start: bool = False, is_durable: bool = True
    ) -> AbstractContextManager[Transaction]:
        """Begin a transaction, whose snapshot has the trials since the last one.

        With `from_start`, the snapshot has all trials. Unless the transaction `is_durable`, a power
        cut may lose it, though a killed process does not.
        """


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

    def record_trust(self, learned_from: Sequence[LearnedFrom]) -> None:
        pass
