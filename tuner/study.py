"""`Study`: ask and tell. It gives the engine a clock, a lock and, if asked, a database."""

import math
import os
import secrets
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Self, SupportsFloat

import cloudpickle

from tuner.engine import checks
from tuner.engine.diagnosis import Diagnosis, diagnose
from tuner.engine.history import History
from tuner.engine.plan import MOST_TRIALS, Direction, Params, Plan, StopReason
from tuner.engine.settings import SwarmSettings
from tuner.engine.space import Space, SpaceLike
from tuner.engine.swarm import Swarm
from tuner.engine.trial import Outcome, Trial
from tuner.errors import ConflictError, InputError, NotFoundError, storable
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
        A stored study of this name is resumed. A budget given here replaces the stored one.
    warm_start : list of dicts, optional
        Parameter sets to try first. What one leaves out is set to the middle of its range.
    repair : callable, optional
        Takes a trial's parameters and returns legal ones, which are handed out in their place.
    penalty : callable, optional
        Takes parameters and returns how far they break each constraint; zero or less is feasible.
        An infeasible trial may be handed out, but is never the best. The guide calls it on a few
        hundred moves for each trial, so it should be quick.
    """

    _is_cancelled: bool
    _is_cornered: bool
    _is_interrupted: bool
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
        warm_start: Sequence[Params] = (),
        repair: Callable[[Params], Params] | None = None,
        penalty: Callable[[Params], Any] | None = None,
    ) -> None:
        rules = SwarmSettings.of(swarm).rules()
        drawn_seed = random_seed() if seed is None else seed
        plan = Plan(
            Space(space),
            direction,
            drawn_seed,
            rules,
            n_trials,
            time_budget,
            None,
            warm_start,
            repair,
            penalty,
        )
        if instability := rules.instability():
            warnings.warn(instability, stacklevel=2)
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
                if trial:
                    self._record(trial)
                    entry.add(trial)
                    number = trial.number
                self._is_cornered = trial is None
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
                if (known.score, known.error) != (outcome.score, outcome.error):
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

    def extend(self, n_trials: int) -> None:
        """Allow so many trials more than have been asked, also after the study has ended."""
        with self._entry(write=True) as entry:
            asked = len(self._history.trials)
            more = checks.whole("n_trials", n_trials, least=1, most=MOST_TRIALS - asked)
            entry.extend(asked + more, None if self.is_out_of_time else self.plan.time_budget)
            self._is_interrupted = False

    def diagnose(self, *repeats: "Study") -> Diagnosis:
        """How the run went, and what to change. Pass runs with other seeds to compare them too."""
        bests = [best.score for study in repeats if (best := study.best) and best.score is not None]
        return diagnose(self.plan, self.trials, bests)

    def drop_open(self) -> None:
        """Forget the open trials of a run loop, which are always the latest."""
        with self._entry(write=True) as entry:
            self._is_unsaved = self._ledger.job_id is not None
            entry.drop_open()
            self._rebuild(self._history.finished)
            self._summarise(entry)

    def cancel(self) -> None:
        """End a run loop's study here, with the trials that it has finished."""
        self.drop_open()
        self._is_interrupted = True

    def detach(self) -> None:
        """Keep what is known, and have no more to do with the database or the clock."""
        self._stop_clock()
        self._ledger = Ledger(self.plan.n_trials, self.plan.time_budget)
        self._is_unsaved = False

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

        One of "n_trials", "time_budget", "exhausted" (every point has been tried), a stop rule of
        `SwarmSettings` by its name, and "cancelled". A study that has ended without a best trial
        gives "all_failed" or "infeasible".
        """
        with self._entry(write=False):
            return self._ended() or self._limit_reached()

    @property
    def seconds(self) -> float:
        """Time since the first ask. A resumed study goes on from where its clock stood."""
        running = 0.0 if self._clock_start is None else time.monotonic() - self._clock_start
        return max(running, self._stored_seconds)

    @property
    def is_out_of_time(self) -> bool:
        return self.seconds + self.reserved_seconds >= (self.plan.time_budget or math.inf)

    @property
    def seed(self) -> int:
        return self.plan.seed

    def __repr__(self) -> str:
        return f"Study(trials_done={len(self._history.finished)}, best={self._history.best})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the trials so far and no tie to the database."""
        with self._entry(write=False):
            trials = [*self._history.finished, *self._history.open.values()]
            # Constraints are often lambdas, which only cloudpickle can save.
            return {"plan": cloudpickle.dumps(self.plan), "trials": trials, "seconds": self.seconds}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._open(cloudpickle.loads(state["plan"]), None)
        self._stored_seconds = state["seconds"]
        self._rebuild(map(self._restored, state["trials"]))

    def _open(self, plan: Plan, ledger: Ledger | None) -> None:
        self.plan = plan
        self._ledger = ledger or Ledger(plan.n_trials, plan.time_budget)
        self._lock = threading.RLock()
        self._asked_at: dict[int, float] = {}
        self._clock_start = None
        self._stored_seconds = 0.0
        self.reserved_seconds = 0.0
        """Time of the budget that a job needs for other things than trials."""
        self._is_cancelled = self._is_interrupted = False
        self.id = self._ledger.job_id
        """A stored study's job id, for the command line and REST."""
        self._is_unsaved = False
        self._rebuild([])

    def _rebuild(self, trials: Iterable[Trial]) -> None:
        history = History(self.plan)
        for trial in trials:
            history.record(trial)
        self._history, self._swarm = history, Swarm(self.plan, history)
        self._is_cornered = False  # a repair has left no new point

    @contextmanager
    def _entry(self, *, write: bool) -> Iterator[Entry]:
        with self._lock:
            # After a failed commit, memory holds what the database does not: read it all again.
            with self._ledger.entry(write=write, from_start=self._is_unsaved) as entry:
                if self._is_unsaved:
                    self._rebuild([])
                    self._is_unsaved = False
                for trial in entry.news:
                    self._record(self._restored(trial))
                self.plan.n_trials, self.plan.time_budget = entry.n_trials, entry.time_budget
                self._stored_seconds = max(self._stored_seconds, entry.seconds)
                self._is_cancelled = entry.is_cancelled or self._is_interrupted
                yield entry
            self._is_unsaved = False

    def _restored(self, trial: Trial) -> Trial:
        return replace(trial, params=self.plan.space.restore(trial.params, trial.position))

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
        asked, plan = len(self._history.trials), self.plan
        if self._is_cancelled:
            return "cancelled"
        if rule := self._swarm.stop_rule():
            return rule
        if self._is_cornered or self._history.is_exhausted():
            return "exhausted"
        if asked >= (plan.n_trials or math.inf):
            return "n_trials"
        if asked and self.is_out_of_time:
            return "time_budget"
        return None

    def _ended(self) -> StopReason | None:
        limit = None if self._history.open else self._limit_reached()
        if limit in (None, "cancelled") or self._history.best:
            return limit
        is_scored = any(trial.score is not None for trial in self._history.finished)
        return "infeasible" if is_scored else "all_failed"

    def _summarise(self, entry: Entry) -> None:
        history, ended = self._history, self._ended()
        if ended:
            self._stop_clock()
        entry.summarise(len(history.finished), history.best, self.seconds, ended)

    def _stop_clock(self) -> None:
        self._stored_seconds, self._clock_start = self.seconds, None


def outcome_of(score: SupportsFloat | None, error: object) -> Outcome:
    if (score is None) == (error is None):
        raise InputError("Tell either a score or an error.")
    if score is None:
        return Outcome("failed", error=storable(str(error) or repr(error)))
    try:
        value = score.__float__()  # float() would also take text
    except (AttributeError, TypeError, ValueError, OverflowError):
        raise InputError(f"A score must be one number, not {score!r}.") from None
    if not math.isfinite(value):
        return Outcome("failed", error=f"The score was {value}.")
    return Outcome("complete", score=value)
