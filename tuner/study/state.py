"""A run in progress: its history and sampler, kept in step with its storage."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

from tuner.engine import checks
from tuner.engine.curve import LAST_STEP, MOST_REPORTS, StepReport, score_from_json, score_to_json
from tuner.engine.earlier import LearnedFrom
from tuner.engine.history import History
from tuner.engine.plan import MOST_TRIALS, Plan, StopReason
from tuner.engine.protocols import MemoryStorage, Sampler, Storage, Transaction
from tuner.engine.trial import Outcome, Score, Trial
from tuner.engine.values import Params
from tuner.errors import ConflictError, InputError, never_asked, trial_taken_over
from tuner.pruning.curves import CurvePruner
from tuner.swarm.niches.sampler import NichedSwarm
from tuner.swarm.pareto import ParetoSwarm
from tuner.swarm.penalty import violation_of
from tuner.swarm.sampler import Swarm
from tuner.utils.forks import fork_safe
from tuner.utils.threads import one_blas_thread

if TYPE_CHECKING:
    from tuner.study.remote_state import RemoteState

AskAndTell: TypeAlias = "StudyState | RemoteState"
"""A run in this process or on a service. Both have the methods that `Study` calls."""


class Clock:
    """A stopwatch that runs from a run's first trial to its end, and goes on if it is resumed."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._zero: float | None = None
        """The monotonic time at which it would have read zero, or None while it is stopped."""

    @property
    def seconds(self) -> float:
        running = 0.0 if self._zero is None else time.monotonic() - self._zero
        return max(running, self._spent)

    def start(self) -> None:
        """Start the clock, unless it is running already."""
        self._zero = self._zero or time.monotonic() - self._spent

    def stop(self) -> None:
        self._spent, self._zero = self.seconds, None

    def catch_up(self, seconds: float) -> None:
        """Advance to the run's stored time, which other processes may have added to."""
        self._spent = max(self._spent, seconds)


class StudyState:
    """The ask and tell behind `Study`, the loop, the service and a guided `minimize`.

    Each call is one transaction, which first takes in what other processes have written. Threads
    may share an instance.
    """

    def __init__(
        self, plan: Plan, storage: Storage | None = None, trials: Iterable[Trial] = ()
    ) -> None:
        self.plan, self.clock = plan, Clock()
        self.job_id = storage.job_id if storage else None
        self.reserved_seconds = 0.0
        """The part of the time budget that a job needs for other things than trials."""
        self._storage = storage or MemoryStorage(plan.n_trials, plan.time_budget)
        self._lock = fork_safe(threading.RLock())
        self._asked_at: dict[int, float] = {}
        self._is_cancelled = self._is_interrupted = False
        self._is_ahead_of_storage = False
        self._rebuild(map(self._restored, trials))

    def ask(self) -> Trial | None:
        """Return the next trial, or None when there is nothing to hand out. It never waits."""
        with self._transaction(write=True) as transaction:
            number = None if self._is_cancelled else transaction.reclaim()
            if number in self._history.curves and self._history.curves[number].scores:
                self._report(transaction, StepReport(number, None))
            if number is None and self._limit_reached() is None:
                with one_blas_thread():
                    trial = self._sampler.propose(len(self._history.trials))
                if trial:
                    self._record(trial)
                    transaction.add(trial)
                    number = trial.number
                self._has_no_new_point = trial is None
            if number is None:
                self._summarise(transaction)
                return None
            self.clock.start()
            self._asked_at[number] = time.monotonic()
            # A copy, so that the caller may pop from its parameters.
            trial = self._history.with_curve(self._history.trials[number])
            return replace(trial, params=dict(trial.params), curve=dict(trial.curve), notes={})

    def report(self, trial: Trial | int, score: Score, step: int | None) -> None:
        """Record a score at `step`, or at the next one. Repeating the last report is harmless."""
        with self._transaction(write=True, is_durable=False) as transaction:
            known = self._find_own(trial, transaction)
            if known.status != "running":
                raise ConflictError(_already_told(known))
            curve, stored = self._history.curves[known.number], score_to_json(score)
            last = None if curve.may_start_over else curve.last_step
            step = checks.whole("step", (last or 0) + 1 if step is None else step, least=0)
            if step == last and stored == score_to_json(curve.scores[step]):
                return
            if last is not None and step <= last:
                raise InputError(
                    f"Steps must rise, but trial {known.number} has reported step {last} "
                    f"before this step {step}."
                )
            if step > (most := self.plan.max_steps or LAST_STEP):
                raise InputError(f"Step {step} is past max_steps, which is {most}.")
            if len(curve.scores) >= MOST_REPORTS and last is not None:
                raise InputError(f"A trial can report {MOST_REPORTS:,} times at most.")
            self._report(transaction, StepReport(known.number, step, score_from_json(stored)))

    def should_prune(self, trial: Trial | int) -> bool:
        """Return whether a trial should stop, as was known at its latest report."""
        is_open = (trial.number if isinstance(trial, Trial) else trial) in self._history.open
        with self._lock if is_open else self._transaction(write=False):
            known = self._find(trial)
            if known.status != "running":
                return known.status == "pruned"
            return self._is_cancelled or self._curve_pruner.should_prune(known.number)

    def has_lost(self, number: int) -> bool:
        """Return whether a trial that was asked here has been taken over or told elsewhere."""
        with self._transaction(write=False) as transaction:
            return number not in self._history.open or transaction.is_taken_over(number)

    def release(self, trial: Trial | int) -> None:
        """Give an open trial back, so that the next to ask gets it."""
        with self._transaction(write=True) as transaction:
            if (known := self._find_own(trial, transaction)).status == "running":
                transaction.release(known.number)

    def tell(self, trial: Trial | int, outcome: Outcome) -> Trial:
        """Record an outcome. Repeating it is harmless, and another raises `ConflictError`."""
        with self._transaction(write=True) as transaction:
            known = self._find_own(trial, transaction)
            if known.status != "running":
                return _told_again(known, outcome)
            asked_at = self._asked_at.pop(known.number, None)
            if outcome.seconds is None and asked_at is not None:
                outcome = replace(outcome, seconds=time.monotonic() - asked_at)
            known = self._history.with_curve(known)
            finished = replace(known, **vars(outcome), elapsed=self.clock.seconds)
            self._record(finished)
            transaction.finish(finished)
            self._summarise(transaction)
            return finished

    def add(self, params: Params, outcome: Outcome) -> Trial:
        """Take in a result from elsewhere. The budget grows by it, since it was not handed out."""
        plan = self.plan
        position = plan.space.position(params)
        for name in plan.space.params(position).keys() - params.keys():
            raise InputError(f"The parameters lack {name!r}.")
        with self._transaction(write=True) as transaction:
            if self._is_cancelled:
                raise ConflictError("The study was cancelled. Resume it first.")
            if known := self._history.trial_at(plan.space.point(position)):
                if known.status == "running":
                    raise ConflictError(f"Trial {known.number} has these parameters. Tell it.")
                return _told_again(known, outcome)
            number = len(self._history.trials)
            trial = Trial(
                number,
                number % plan.swarm.size,
                plan.space.restore(params, position),
                position.tolist(),
                velocity=[0.0] * len(position),
                violation=violation_of(plan, params),
                **vars(outcome),
                elapsed=self.clock.seconds,
            )
            self._record(trial)
            transaction.add(trial)
            if plan.n_trials:
                plan.n_trials = min(plan.n_trials + 1, MOST_TRIALS)
                transaction.extend(plan.n_trials, plan.time_budget)
            self._summarise(transaction)
            return trial

    def rescore(self, number: int, outcome: Outcome) -> Trial:
        """Replace a finished trial's outcome with a new one, and keep its old score as a note."""
        with self._transaction(write=True) as transaction:
            known = self._find(number)
            rescored = replace(
                known, **vars(replace(outcome, notes={"earlier_score": known.score}))
            )
            self._is_ahead_of_storage = self._storage.job_id is not None
            transaction.finish(rescored)
            self._rebuild([*(t for t in self._history.finished if t.number != number), rescored])
            self._summarise(transaction)
            return rescored

    def extend(self, n_trials: int) -> None:
        """Allow `n_trials` more than have been asked, and drop a time budget that is used up."""
        with self._transaction(write=True) as transaction:
            asked = len(self._history.trials)
            more = checks.whole("n_trials", n_trials, least=1, most=MOST_TRIALS - asked)
            transaction.extend(asked + more, None if self.is_out_of_time else self.plan.time_budget)
            self._is_interrupted = False

    def drop_open(self) -> None:
        """Forget the loop's open trials, which are always the latest."""
        with self._transaction(write=True) as transaction:
            self._is_ahead_of_storage = self._storage.job_id is not None
            transaction.drop_open()
            self._rebuild(self._history.finished)
            self._summarise(transaction)

    def interrupt(self) -> None:
        """End the loop's run here, with the trials that it has finished."""
        self.drop_open()
        self._is_interrupted = True

    def detach(self) -> None:
        """Keep the trials in memory, let go of the database, and stop the clock."""
        self.clock.stop()
        self._storage = MemoryStorage(self.plan.n_trials, self.plan.time_budget)
        self._is_ahead_of_storage = False

    @property
    def best(self) -> Trial | None:
        with self._transaction(write=False):
            return self._history.best

    @property
    def front(self) -> list[Trial]:
        with self._transaction(write=False):
            return self._history.front.ranked()

    @property
    def trials(self) -> list[Trial]:
        """Every trial, open ones included, in the order of their numbers."""
        with self._transaction(write=False):
            history = self._history
            trials = [history.with_curve(trial) for _, trial in sorted(history.trials.items())]
            if self._is_cancelled:
                return [replace(t, status="cancelled") if t.is_open else t for t in trials]
            return trials

    @property
    def trials_to_replay(self) -> list[Trial]:
        """Every trial in the order of finishing, from which the same sampler can be rebuilt."""
        with self._transaction(write=False):
            history = self._history
            return [*history.finished, *map(history.with_curve, history.open.values())]

    @property
    def trials_done(self) -> int:
        with self._transaction(write=False):
            return len(self._history.finished)

    @property
    def learned_from(self) -> list[LearnedFrom]:
        with self._transaction(write=False):
            return self._sampler.learned_from()

    @property
    def stop_reason(self) -> StopReason | None:
        with self._transaction(write=False):
            return self._ended() or self._limit_reached()

    @property
    def seconds(self) -> float:
        return self.clock.seconds

    @property
    def is_out_of_time(self) -> bool:
        return self.clock.seconds + self.reserved_seconds >= (self.plan.time_budget or math.inf)

    def _rebuild(self, trials: Iterable[Trial]) -> None:
        history = History(self.plan)
        for trial in trials:
            history.record(trial)
        self._history = history
        self._sampler: Sampler = sampler_for(self.plan, history)
        self._curve_pruner = CurvePruner(self.plan, history)
        self._has_no_new_point = False  # a repair has left no new point

    @contextmanager
    def _transaction(self, *, write: bool, is_durable: bool = True) -> Iterator[Transaction]:
        with self._lock:
            # After a failed commit, memory holds what the database does not: read it all again.
            starts_over = self._is_ahead_of_storage
            with self._storage.transaction(
                write=write, from_start=starts_over, is_durable=is_durable
            ) as transaction:
                if starts_over:
                    self._rebuild([])
                    self._is_ahead_of_storage = False
                stored = transaction.snapshot
                for trial in stored.news:
                    self._record(self._restored(trial))
                for report in stored.reports:
                    self._history.curves[report.number].add(report)
                self.plan.n_trials, self.plan.time_budget = stored.n_trials, stored.time_budget
                self.clock.catch_up(stored.seconds)
                self._is_cancelled = stored.is_cancelled or self._is_interrupted
                yield transaction
            self._is_ahead_of_storage = False

    def _restored(self, trial: Trial) -> Trial:
        return replace(trial, params=self.plan.space.restore(trial.params, trial.position))

    def _record(self, trial: Trial) -> None:
        self._is_ahead_of_storage = self._storage.job_id is not None
        self._history.record(trial)

    def _report(self, transaction: Transaction, report: StepReport) -> None:
        self._is_ahead_of_storage = self._storage.job_id is not None
        self._history.curves[report.number].add(report)
        transaction.report(report)

    def _find(self, trial: Trial | int) -> Trial:
        number = trial.number if isinstance(trial, Trial) else checks.whole("trial", trial)
        known = self._history.trials.get(number)
        if known is None or (isinstance(trial, Trial) and trial.position != known.position):
            raise never_asked(number)
        return known

    def _find_own(self, trial: Trial | int, transaction: Transaction) -> Trial:
        """Find a trial to write to. One that was taken over is closed to its former holder."""
        known = self._find(trial)
        if known.is_open and transaction.is_taken_over(known.number):
            raise trial_taken_over(known.number)
        return known

    def _limit_reached(self) -> StopReason | None:
        asked, plan = len(self._history.trials), self.plan
        if self._is_cancelled:
            return "cancelled"
        if rule := self._sampler.stop_rule():
            return rule
        if self._has_no_new_point or self._history.is_exhausted():
            return "exhausted"
        if asked >= (plan.n_trials or math.inf):
            return "n_trials"
        if asked and self.is_out_of_time:
            return "time_budget"
        return None

    def _ended(self) -> StopReason | None:
        limit = None if self._history.open else self._limit_reached()
        if limit in (None, "cancelled") or self._history.front.trials:
            return limit
        is_scored = any(trial.status == "complete" for trial in self._history.finished)
        return "infeasible" if is_scored else "all_failed"

    def _summarise(self, transaction: Transaction) -> None:
        history, ended = self._history, self._ended()
        if ended:
            self.clock.stop()
        transaction.summarise(len(history.finished), history.best, self.clock.seconds, ended)
        if self.plan.earlier and self._storage.job_id is not None:
            transaction.record_trust(self._sampler.learned_from())


def _told_again(known: Trial, outcome: Outcome) -> Trial:
    repeated = replace(known, **vars(outcome))
    if repeated != known or outcome.notes not in ({}, known.notes):
        raise ConflictError(_already_told(known))
    return known


def _already_told(trial: Trial) -> str:
    ends = {"failed": f"failed ({trial.error})", "pruned": "was pruned"}
    end = ends.get(trial.status, f"scored {trial.result}")
    return f"Trial {trial.number} was already told: it {end}."


def sampler_for(plan: Plan, history: History) -> Swarm:
    """Return the kind of swarm that the plan's objectives and portfolio call for."""
    if len(plan.objectives) > 1:
        return ParetoSwarm(plan, history)
    has_niches = plan.portfolio and plan.swarm.allows_niches
    return (NichedSwarm if has_niches else Swarm)(plan, history)
