"""`Study`: ask and tell. It gives the engine a clock, a lock and, if asked, a database."""

import math
import os
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self, SupportsFloat

from tuner.engine import checks
from tuner.engine.history import History
from tuner.engine.plan import Direction, Plan, StopReason
from tuner.engine.settings import SwarmSettings
from tuner.engine.space import Space, SpaceLike
from tuner.engine.swarm import Swarm
from tuner.engine.trial import Outcome, Trial
from tuner.errors import ConflictError, InputError, NotFoundError
from tuner.ledger import Entry, Ledger
from tuner.threads import one_blas_thread


def random_seed() -> int:
    return secrets.randbelow(2**31)


class Study:
    """A search whose trials you evaluate yourself.

    Parameters
    ----------
    space : dict, or list of dicts
        Parameter names with their `Float`, `Int` or `Categorical`, or the JSON form of those. Of a
        list, each trial uses one dict.
    direction : "maximize" or "minimize"
    n_trials : int, optional
        How many trials to hand out, failed ones included.
    time_budget : float, optional
        Hand out no trial later than this many seconds after the first.
    seed : int, optional
        The same seed and the same order of asks and tells give the same trials.
    swarm : SwarmSettings, optional
    db : path or SQLAlchemy URL, optional
        Store every trial there. Several processes may share one stored study.
    name : str, optional
        A stored study of this name is resumed, with the budgets given here.
    """

    _is_cancelled: bool
    _is_unsaved: bool
    _clock_start: float | None

    def __init__(
        self,
        space: SpaceLike,
        *,
        direction: Direction = "maximize",
        n_trials: int | None = None,
        time_budget: float | None = None,
        seed: int | None = None,
        swarm: SwarmSettings | Mapping[str, Any] | None = None,
        db: str | os.PathLike[str] | None = None,
        name: str | None = None,
    ) -> None:
        rules = SwarmSettings.of(swarm).rules()
        drawn_seed = random_seed() if seed is None else seed
        plan = Plan(Space(space), direction, drawn_seed, rules, n_trials, time_budget)
        ledger = None
        if db is not None:
            from tuner.store.studies import open_study

            unset = {key for key, value in {"seed": seed, "swarm": swarm}.items() if value is None}
            plan, ledger = open_study(db, name, plan, unset)
        self._open(plan, ledger)

    @classmethod
    def from_plan(cls, plan: Plan, ledger: Ledger | None = None) -> Self:
        """The constructor for the run loop and the service."""
        study = cls.__new__(cls)
        study._open(plan, ledger)
        return study

    def ask(self) -> Trial | None:
        """The next trial, or None when there is nothing more to hand out. It never waits."""
        with self._entry(write=True) as entry:
            number = None if self._is_cancelled else entry.reclaim()
            if number is None and self._limit_reached() is None:
                with one_blas_thread():
                    trial = self._swarm.propose()
                self._record(trial)
                entry.add(trial)
                number = trial.number
            if number is None:
                self._summarise(entry)
                return None
            now = self._asked_at[number] = time.monotonic()
            self._clock_start = self._clock_start or now - self._stored_seconds
            # A copy, so that the caller may pop from its parameters.
            trial = self._history.trials[number]
            return replace(trial, params=dict(trial.params))

    def tell(
        self, trial: Trial | int, score: SupportsFloat | None = None, *, error: object = None
    ) -> Trial:
        """Record a trial's score, or with `error` why it has none, and return the finished trial.

        A score that is NaN or infinite is a failure too. Telling the same result again is harmless;
        a different one raises `ConflictError`.
        """
        return self.finish(trial, outcome_of(score, error))

    def finish(self, trial: Trial | int, outcome: Outcome) -> Trial:
        """`tell`, for a caller that has fold scores and may prune."""
        with self._entry(write=True) as entry:
            known = self._find(trial)
            if known.status != "running":
                if (known.status, known.score) != (outcome.status, outcome.score):
                    result = f"failed ({known.error})" if known.error else f"scored {known.score}"
                    raise ConflictError(f"Trial {known.number} was already told: it {result}.")
                return known
            asked_at = self._asked_at.pop(known.number, None)
            if outcome.seconds is None and asked_at is not None:
                outcome = replace(outcome, seconds=time.monotonic() - asked_at)
            finished = replace(known, **vars(outcome), elapsed=self.seconds)
            self._record(finished)
            entry.finish(finished)
            self._summarise(entry)
            return finished

    def drop_open(self) -> None:
        """Forget the open trials of a run loop, which are always the latest."""
        with self._entry(write=True) as entry:
            self._is_unsaved = self._ledger.job_id is not None
            entry.drop_open()
            self._rebuild(self._history.finished)
            self._summarise(entry)

    @property
    def best(self) -> Trial | None:
        """The best complete trial, or None while there is none."""
        with self._entry(write=False):
            return self._history.best

    @property
    def trials(self) -> list[Trial]:
        """Every trial, open ones included, by number."""
        with self._entry(write=False):
            return [trial for _, trial in sorted(self._history.trials.items())]

    @property
    def trials_done(self) -> int:
        """How many trials have ended, pruned and failed ones included."""
        with self._entry(write=False):
            return len(self._history.finished)

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no more trials are handed out, or None while they are.

        One of "n_trials", "time_budget", "exhausted" (every point has been tried), "all_failed"
        (it ended, and no trial has a score) and "cancelled" (from the command line or REST).
        """
        with self._entry(write=False):
            return self._ended() or self._limit_reached()

    @property
    def seconds(self) -> float:
        """Time since the first ask. A resumed study goes on from where its clock stood."""
        running = 0.0 if self._clock_start is None else time.monotonic() - self._clock_start
        return max(running, self._stored_seconds)

    @property
    def seed(self) -> int:
        return self.plan.seed

    @property
    def id(self) -> int | None:
        """The stored study's job id, for the command line and REST."""
        return self._ledger.job_id

    def __repr__(self) -> str:
        return f"Study(trials_done={len(self._history.finished)}, best={self._history.best})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the trials so far and no tie to the database."""
        with self._entry(write=False):
            trials = [*self._history.finished, *self._history.open.values()]
            return {"plan": self.plan, "trials": trials, "seconds": self.seconds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._open(state["plan"], None)
        self._stored_seconds = state["seconds"]
        self._rebuild(state["trials"])

    def _open(self, plan: Plan, ledger: Ledger | None) -> None:
        self.plan = plan
        self._ledger = ledger or Ledger(plan.n_trials, plan.time_budget)
        self._lock = threading.RLock()
        self._asked_at: dict[int, float] = {}
        self._clock_start = None
        self._stored_seconds = 0.0
        self._is_cancelled = False
        self._is_unsaved = False
        self._rebuild([])

    def _rebuild(self, trials: Iterable[Trial]) -> None:
        history = History(self.plan)
        for trial in trials:
            history.record(trial)
        self._history, self._swarm = history, Swarm(self.plan, history)

    @contextmanager
    def _entry(self, *, write: bool) -> Iterator[Entry]:
        with self._lock:
            # After a failed commit, memory holds what the database does not: read it all again.
            with self._ledger.entry(write=write, from_start=self._is_unsaved) as entry:
                if self._is_unsaved:
                    self._rebuild([])
                    self._is_unsaved = False
                for trial in entry.news:
                    params = self.plan.space.restore(trial.params, trial.position)
                    self._record(replace(trial, params=params))
                self.plan.n_trials, self.plan.time_budget = entry.n_trials, entry.time_budget
                self._stored_seconds = max(self._stored_seconds, entry.seconds)
                self._is_cancelled = entry.is_cancelled
                yield entry
            self._is_unsaved = False

    def _record(self, trial: Trial) -> None:
        self._is_unsaved = self._ledger.job_id is not None
        self._history.record(trial)

    def _find(self, trial: Trial | int) -> Trial:
        number = trial.number if isinstance(trial, Trial) else checks.whole("trial", trial)
        known = self._history.trials.get(number)
        if known is None or (isinstance(trial, Trial) and trial.position != known.position):
            raise NotFoundError(f"Trial {number} was never asked of this study.")
        return known

    def _limit_reached(self) -> StopReason | None:
        return "cancelled" if self._is_cancelled else self._history.limit_reached(self.seconds)

    def _ended(self) -> StopReason | None:
        limit = None if self._history.open else self._limit_reached()
        if limit in (None, "cancelled") or self._history.best:
            return limit
        return "all_failed"

    def _summarise(self, entry: Entry) -> None:
        history = self._history
        entry.summarise(len(history.finished), history.best, self.seconds, self._ended())


def outcome_of(score: SupportsFloat | None, error: object) -> Outcome:
    if (score is None) == (error is None):
        raise InputError("Tell either a score or an error.")
    if score is None:
        return Outcome("failed", error=str(error) or repr(error))
    try:
        value = score.__float__()  # float() would also take text
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(f"A score must be one number, not {score!r}.") from None
    if not math.isfinite(value):
        return Outcome("failed", error=f"The score was {value}.")
    return Outcome("complete", score=value)
