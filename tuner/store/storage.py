"""The `Storage` of a run that has a database."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import sqlalchemy as sa

from tuner.engine.curve import StepReport, score_to_json
from tuner.engine.earlier import LearnedFrom
from tuner.engine.plan import StopReason
from tuner.engine.protocols import Snapshot, Transaction
from tuner.engine.trial import Outcome, Trial
from tuner.engine.values import plain
from tuner.errors import ConflictError, StoreError, TakenOverError, never_asked, trial_taken_over
from tuner.store.database import Database
from tuner.store.idempotency import KeyedRequest
from tuner.store.owners import Owner, is_gone
from tuner.store.records import NO_RESULT, JobKind, JobStatus
from tuner.store.rows import lookup_key, storable_id, trials_of_job
from tuner.store.schema import Now, jobs, reports, trials
from tuner.store.trials import changed_trials, new_reports
from tuner.utils.threads import repeat

TRIAL_LEASE_SECONDS = 300.0
"""After this long without a renewal, another machine's open trial is handed out again."""
_FORMER_HOLDERS_KEPT = 20
_RECORDS_KEPT = 40
"""The number of best scores so far that are kept for the small curve in the list of runs."""

_RESULT = [*(column.name for column in fields(Outcome)), "elapsed"]
_RUNNING = {"status": "running", "stop_reason": None, "error": None}

# These run at every ask and tell, and building a statement costs more than running it.
_THIS_JOB = sa.bindparam("job", type_=sa.Integer())
_THIS_TRIAL = sa.bindparam("trial", type_=sa.Integer())
_READ_JOB = sa.select(
    *jobs.c["kind", "status", "owner", "revision", "n_trials", "time_budget", "seconds"],
    *jobs.c["best_number", "best_score", "records"],
    Now().label("now"),
).where(jobs.c.id == _THIS_JOB)
_LOCK_JOB = _READ_JOB.with_for_update()
_UPDATE_JOB = jobs.update().where(jobs.c.id == _THIS_JOB)
_INSERT_TRIAL = trials.insert()
_UPDATE_TRIAL = trials.update().where(trials_of_job(_THIS_JOB), trials.c.number == _THIS_TRIAL)
_INSERT_REPORT = reports.insert()
_DELETE_REPORTS = reports.delete().where(
    reports.c.job_id == _THIS_JOB, reports.c.number == _THIS_TRIAL
)
_ASKED_WITH_KEY = sa.select(trials.c.number).where(
    trials_of_job(_THIS_JOB), trials.c.ask_key == sa.bindparam("key")
)
_READ_HOLD = sa.select(*trials.c["holder", "ask_key"]).where(
    trials_of_job(_THIS_JOB), trials.c.number == _THIS_TRIAL
)
_OPEN_TRIALS = sa.select(*trials.c["number", "holder", "lease_until"]).where(
    trials_of_job(_THIS_JOB), trials.c.status == "running"
)  # With an ORDER BY, SQLite would walk all the job's trials by number.


class _JobNow(NamedTuple):
    """The columns of `_READ_JOB`."""

    kind: JobKind
    status: JobStatus
    owner: str | None
    revision: int
    n_trials: int | None
    time_budget: float | None
    seconds: float
    best_number: int | None
    best_score: float | None
    records: list[tuple[int, float]]
    now: float


class _Holders(NamedTuple):
    """A trial's `holder` column, which has a line for its holder and one for each former holder.

    Only a former holder is ever refused, so a process that never asked for a trial may tell it.
    """

    current: str
    """The holder's token, which is empty while nobody holds the trial."""
    former: list[str]

    @classmethod
    def read(cls, column: str | None) -> "_Holders":
        current, *former = (column or "").split("\n")
        return cls(current, former)

    def passed_to(self, holder: str) -> str:
        """Return the column's text once `holder` has the trial."""
        former = [each for each in [self.current, *self.former] if each and each != holder]
        return "\n".join([holder, *former[:_FORMER_HOLDERS_KEPT]])

    def refuses(self, caller: str | None) -> bool:
        """Return whether the trial has gone to another since `caller` last held it."""
        return caller in (self.former if self.current else self.former[1:])


class SqlStorage:
    """One process's view of a stored run.

    With an `owner`, it writes only while that owner has the job. Without one it is one of a study's
    many writers, and holds just the trials that it asked for.
    """

    refusal: str | None = None
    """Why this process may look at the study but not ask it."""

    def __init__(self, db: Database, job_id: int, owner: Owner | None = None) -> None:
        self.db, self.job_id, self._owner = db, job_id, owner
        self._holder: Owner | None = None
        self._seen = 0
        self.has_rivals = False
        """Whether another may have taken one of its trials. Until then, that needs no query."""

    @contextmanager
    def transaction(
        self, *, write: bool, from_start: bool = False, is_durable: bool = True
    ) -> Iterator[Transaction]:
        with self.db.write(is_durable) if write else self.db.read() as connection:
            this_job = {"job": self.job_id}
            row = connection.execute(_LOCK_JOB if write else _READ_JOB, this_job).first()
            if row is None or (write and row.owner != (self._owner and self._owner.token)):
                raise taken_over(self.job_id, row.status if row else None)
            job = _JobNow._make(row)
            snapshot = Snapshot(
                job.n_trials, job.time_budget, job.seconds, job.status == "cancelled"
            )
            if job.revision > (seen := 0 if from_start else self._seen):
                snapshot.news = [new.trial for new in changed_trials(connection, self.job_id, seen)]
                snapshot.reports = new_reports(connection, self.job_id, seen)
                self.has_rivals |= self.caller is not None
            transaction = _SqlTransaction(snapshot, self, connection, job)
            yield transaction
            if transaction.changes:
                connection.execute(_UPDATE_JOB, this_job | transaction.changes)
        self._seen = job.revision + ("revision" in transaction.changes)

    @property
    def caller(self) -> str | None:
        """The token under which the caller holds trials, or None if it has never asked for one."""
        return self._holder.token if self._holder else None

    def hold(self, now: float) -> dict[str, object]:
        """Return the column values that mark a trial as held by the caller."""
        if self._owner:
            return {}
        if self._holder is None:
            self._holder = Owner()
            repeat(TRIAL_LEASE_SECONDS / 5, self._renew_own)
        return {"holder": self._holder.token, "lease_until": now + TRIAL_LEASE_SECONDS}

    def hold_longer(self, now: float) -> dict[str, object]:
        """Return the column values that a report renews: none, since a heartbeat does that here."""
        return {}

    def already_asked(self, connection: sa.Connection) -> int | None:
        """Return the number of the trial that an earlier attempt at this ask was given, if any."""
        return None

    def _renew_own(self) -> bool:
        assert self._holder
        renew = (
            trials.update()
            .filter_by(job_id=self.job_id, status="running")
            .where(trials.c.holder.startswith(self._holder.token, autoescape=True))
            .values(lease_until=Now() + TRIAL_LEASE_SECONDS)
        )
        with suppress(StoreError), self.db.write() as connection:  # the next beat tries again
            connection.execute(renew)
        return True


class RemoteStorage(SqlStorage):
    """A server's view of a stored study, whose callers hold their trials by a lease alone."""

    def __init__(self, db: Database, job_id: int, lease_seconds: float) -> None:
        super().__init__(db, job_id)
        self.lease_seconds, self.has_rivals = lease_seconds, True
        self.retry_key: str | None = None
        """The Idempotency-Key of the ask under way."""
        self.client = ""
        """Any text that tells the client of the call under way from other clients."""

    @property
    def caller(self) -> str:
        # In the form of an owner's token, for a machine on which no process can be looked up.
        return f"remote 0 {lookup_key('client', self.client)}"

    def hold(self, now: float) -> dict[str, object]:
        key = self.retry_key and lookup_key("ask", self.retry_key)
        return {"holder": self.caller, "ask_key": key} | self.hold_longer(now)

    def hold_longer(self, now: float) -> dict[str, object]:
        return {"lease_until": now + self.lease_seconds}

    def already_asked(self, connection: sa.Connection) -> int | None:
        if not self.retry_key:
            return None
        this_ask = {"job": self.job_id, "key": lookup_key("ask", self.retry_key)}
        number: int | None = connection.scalar(_ASKED_WITH_KEY, this_ask)
        lost = _ask(self.job_id, lookup_key("ask", self.retry_key)).earlier_result(connection)
        if lost is not None:
            raise ConflictError(
                f"This Idempotency-Key was given trial {lost}, which has been released or handed "
                "out again since. Ask with a new key."
            )
        return number

    def renew(self, number: int) -> None:
        this = trials_of_job(self.job_id) & (trials.c.number == storable_id(number))
        with self.db.write() as connection:
            query = sa.select(*trials.c["status", "holder"]).where(this).with_for_update()
            if (trial := connection.execute(query).first()) is None:
                raise never_asked(number)
            if trial.status != "running":
                raise ConflictError(f"Trial {number} was already told.")
            if _Holders.read(trial.holder).refuses(self.caller):
                raise trial_taken_over(number)
            renewed = Now() + self.lease_seconds
            connection.execute(trials.update().where(this).values(lease_until=renewed))


def _ask(job_id: int, ask_key: str | None) -> KeyedRequest:
    return KeyedRequest(ask_key, f"asks of job {job_id}", "ask")


def taken_over(job_id: int, status: JobStatus | None) -> TakenOverError:
    """Return the error for a process that has lost its job. `status` is None if it is deleted."""
    fates = {None: "deleted", "cancelled": "cancelled"}
    return TakenOverError(f"Job {job_id} was {fates.get(status, 'taken over by another process')}.")


@dataclass
class _SqlTransaction:
    """The `Transaction` of a stored run, which writes the job's row once, at its end."""

    snapshot: Snapshot
    storage: SqlStorage
    connection: sa.Connection
    job: _JobNow
    changes: dict[str, object] = field(default_factory=dict)
    """The changes to the job's row, which are written together at the end."""

    def reclaim(self) -> int | None:
        if self.storage.refusal:
            raise ConflictError(self.storage.refusal)
        if self.job.kind != "study":
            return None
        if (number := self.storage.already_asked(self.connection)) is not None:
            return number
        open_trials = self.connection.execute(_OPEN_TRIALS, {"job": self.storage.job_id}).all()
        for number, column, lease_until in sorted(open_trials):
            holders = _Holders.read(column)
            if lease_until < self.job.now or (holders.current and is_gone(holders.current)):
                self._retire_ask_key(number)
                held = {"ask_key": None} | self.storage.hold(self.job.now)
                held["holder"] = holders.passed_to(str(held["holder"]))
                self._update(number, held | self._next_revision())  # so the former holder notices
                return int(number)
        return None

    def is_taken_over(self, number: int) -> bool:
        return self.storage.has_rivals and self._holders(number).refuses(self.storage.caller)

    def add(self, trial: Trial) -> None:
        values = vars(trial) | {"params": plain(trial.params), "job_id": self.storage.job_id}
        if trial.status == "running":  # so a study's added trials are those without a lease
            values |= self.storage.hold(self.job.now)
        self.connection.execute(_INSERT_TRIAL, values | self._next_revision())
        if self.job.kind == "study":  # it may have ended under a smaller budget
            self.changes |= _RUNNING

    def report(self, report: StepReport) -> None:
        values = vars(report) | {
            "score": score_to_json(report.score),
            "job_id": self.storage.job_id,
        }
        self.connection.execute(_INSERT_REPORT, values | self._next_revision())
        if renewed := self.storage.hold_longer(self.job.now):
            self._update(report.number, renewed)

    def release(self, number: int) -> None:
        self._retire_ask_key(number)
        nobody = self._holders(number).passed_to("")
        self._update(number, {"holder": nobody, "lease_until": 0, "ask_key": None})

    def finish(self, trial: Trial) -> None:
        result = {name: plain(getattr(trial, name)) for name in _RESULT}
        self._update(trial.number, result | {"curve": trial.curve} | self._next_revision())
        if trial.curve:
            self.connection.execute(_DELETE_REPORTS, self._this(trial.number))
        self.changes |= {"crashes": 0} | ({} if self.job.kind == "study" else {"error": None})

    def extend(self, n_trials: int, time_budget: float | None) -> None:
        self.changes |= {"n_trials": n_trials, "time_budget": time_budget, **_RUNNING}

    def drop_open(self) -> None:
        ours = trials.delete().filter_by(job_id=self.storage.job_id, status="running")
        self.connection.execute(ours)

    def summarise(
        self, trials_done: int, best: Trial | None, seconds: float, ended: StopReason | None
    ) -> None:
        self.changes["trials_done"] = trials_done
        if best and (best.number, best.score) != (self.job.best_number, self.job.best_score):
            records = [*self.job.records, [trials_done, best.score]][-_RECORDS_KEPT:]
            self.changes |= {
                "best_number": best.number,
                "best_score": best.score,
                "records": records,
            }
        if self.changes.get("status", self.job.status) != "running":
            return
        self.changes |= {"seconds": seconds, "stop_reason": ended}
        if ended and self.job.kind == "study":  # other jobs have a model to fit first
            error = NO_RESULT.get(ended)
            self.changes |= {"status": "failed" if error else "succeeded", "error": error}

    def record_trust(self, learned_from: Sequence[LearnedFrom]) -> None:
        self.changes["learned_from"] = list(map(vars, learned_from))

    def _retire_ask_key(self, number: int) -> None:
        """Remember the ask that a trial is taken from, so that a repeat of it gets no other."""
        ask_key = self.connection.execute(_READ_HOLD, self._this(number)).one().ask_key
        _ask(self.storage.job_id, ask_key).remember(self.connection, number)

    def _holders(self, number: int) -> _Holders:
        return _Holders.read(self.connection.scalar(_READ_HOLD, self._this(number)))

    def _this(self, number: int) -> dict[str, object]:
        return {"job": self.storage.job_id, "trial": number}

    def _next_revision(self) -> dict[str, int]:
        self.changes["revision"] = self.job.revision + 1
        return {"revision": self.job.revision + 1}

    def _update(self, number: int, values: dict[str, object]) -> None:
        self.connection.execute(_UPDATE_TRIAL, self._this(number) | values)
