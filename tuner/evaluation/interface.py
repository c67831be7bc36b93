"""What `Study` needs of a run, whether it is in this process or on a service."""

from typing import Protocol

from tuner.engine.plan import Plan, StopReason
from tuner.engine.trial import Outcome, Score, Trial
from tuner.engine.values import Params


class AskAndTell(Protocol):
    """`StudyState` says what each method does."""

    plan: Plan

    def ask(self) -> Trial | None: ...

    def report(self, trial: Trial | int, score: Score, step: int | None) -> None: ...

    def should_prune(self, trial: Trial | int) -> bool: ...

    def release(self, trial: Trial | int) -> None: ...

    def tell(self, trial: Trial | int, outcome: Outcome) -> Trial: ...

    def add(self, params: Params, outcome: Outcome) -> Trial: ...

    def extend(self, n_trials: int) -> None: ...

    @property
    def job_id(self) -> int | None: ...

    @property
    def best(self) -> Trial | None: ...

    @property
    def front(self) -> list[Trial]: ...

    @property
    def trials(self) -> list[Trial]: ...

    @property
    def trials_to_replay(self) -> list[Trial]: ...

    @property
    def trials_done(self) -> int: ...

    @property
    def stop_reason(self) -> StopReason | None: ...

    @property
    def seconds(self) -> float: ...
