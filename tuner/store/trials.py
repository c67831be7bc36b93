"""Trial rows, and the ledger through which a study reads and writes them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from typing import Any

import sqlalchemy as sa

from tuner.engine.plan import StopReason
from tuner.engine.trial import Outcome, Trial
from tuner.engine.values import plain
from tuner.errors import ConflictError, StoreError, TakenOverError
from tuner.ledger import Entry, Ledger
from tuner.store.database import Database
from tuner.store.files import Row
from tuner.store.owners import Owner, is_gone
from tuner.store.schema import Now, jobs, trials
from tuner.threads import repeat

TRIAL_LEASE_SECONDS = 300.0
_RECORDS_KEPT = 40

_TRIAL = [trials.c[column.name] for column in fields(Trial)]
_RESULT = [*(column.name for column in fields(Outcome)), "elapsed"]
_NO_RESULT = {"all_failed": "Every trial failed.", "infeasible": "No trial met the constraints."}
_RUNNING = {"status": "running", "stop_reason": None, "error": None}

# These run at every ask and tell, and building a statement costs more than running it.
_THIS_JOB = sa.bindparam("job", type_=sa.Integer())
_THIS_TRIAL = sa.bindparam("trial", type_=sa.Integer())
_READ_JOB = sa.select(
    *jobs.c["kind", "status", "owner", "revision", "n_trials", "time_budget", "seconds"],
    *jobs.c["best_number", "records"],
    Now().label("now"),
).where(jobs.c.id == _THIS_JOB)
_LOCK_JOB = _READ_JOB.with_for_update()
_UPDATE_JOB = jobs.update().where(jobs.c.id == _THIS_JOB)
_INSERT_TRIAL = trials.insert()
_UPDATE_TRIAL = trials.update().where(trials.c.job_id == _THIS_JOB, trials.c.number == _THIS_TRIAL)
_OPEN_TRIALS = sa.select(*trials.c["number", "holder", "lease_until"]).where(
    trials.c.job_id == _THIS_JOB, trials.c.status == "running"
)  # With an ORDER BY, SQLite would walk all the job's trials by number.


def changed_trials(
    connection: sa.Connection, job_id: int, after: int, *conditions: Any, limit: int | None = None
) -> list[tuple[int, Trial]]:
    """Trials that began or ended after a revision, each with its own, in the order of that."""
    query = (
        sa.select(trials.c.revision, *_TRIAL)
        .where(trials.c.job_id == job_id, trials.c.revision > after, *conditions)
        .order_by(trials.c.revision)
        .limit(limit)
    )
    return [(revision, Trial(*values)) for revision, *values in connection.execute(query)]


def find_trials(
    connection: sa.Connection, keys: list[tuple[int, int]]
) -> dict[tuple[int, int], tuple[int, Trial]]:
    """Trials and their revisions, by job and number."""
    query = sa.select(trials.c.job_id, trials.c.revision, *_TRIAL)
    found = {}
    for start in range(0, len(keys), 200):  # SQLite limits the depth of an expression
        wanted = [
            (trials.c.job_id == job_id) & (trials.c.number == number)
            for job_id, number in keys[start : start + 200]
        ]
        for job_id, revision, *values in connection.execute(query.where(sa.or_(*wanted))):
            found[job_id, values[0]] = revision, Trial(*values)
    return found


def particle_steps(
    connection: sa.Connection, job_id: int, first: int, last: int
) -> dict[int, dict[int, float | None]]:
    """For each particle in a range, the numbers of its trials in order, with feasible scores."""
    query = (
        sa.select(*trials.c["particle", "number", "score", "violation"])
        .where(trials.c.job_id == job_id, trials.c.particle.between(first, last))
        .order_by(trials.c.number)
    )
    steps: dict[int, dict[int, float | None]] = {}
    for particle, number, score, violation in connection.execute(query):
        steps.setdefault(particle, {})[number] = None if violation else score
    return steps


class StoredLedger(Ledger):
    """One process's view of a stored run.

    With an `owner`, it writes only while that owner has the job. Without one it is one of a study's
    many writers, and holds just the trials that it asked for.
    """

    job_id: int
    refusal: str | None = None
    """Why this process may look at the study but not ask it."""

    def __init__(self, db: Database, job_id: int, owner: Owner | None = None) -> None:
        self.db, self.job_id, self._owner = db, job_id, owner
        self._holder: Owner | None = None
        self._seen = 0

    @contextmanager
    def entry(self, *, write: bool, from_start: bool = False) -> Iterator[Entry]:
        with self.db.write() if write else self.db.read() as connection:
            this_job = {"job": self.job_id}
            job = connection.execute(_LOCK_JOB if write else _READ_JOB, this_job).first()
            if job is None or (write and job.owner != (self._owner and self._owner.token)):
                raise taken_over(self.job_id, job)
            entry = _StoredEntry(job.n_trials, job.time_budget, job.seconds, ledger=self, job=job)
            entry.connection, entry.is_cancelled = connection, job.status == "cancelled"
            seen = 0 if from_start else self._seen
            if job.revision > seen:
                entry.news = [trial for _, trial in changed_trials(connection, self.job_id, seen)]
            yield entry
            if entry.changes:
                connection.execute(_UPDATE_JOB, this_job | entry.changes)
        self._seen = entry.changes.get("revision", job.revision)

    def hold(self, now: float) -> dict[str, Any]:
        """The columns that mark a trial as ours."""
        if self._owner:
            return {}
        if self._holder is None:
            self._holder = Owner()
            repeat(TRIAL_LEASE_SECONDS / 5, self._renew)
        return {"holder": self._holder.token, "lease_until": now + TRIAL_LEASE_SECONDS}

    def already_asked(self, connection: sa.Connection) -> int | None:
        """The trial that an earlier attempt at this very ask was given."""
        return None

    def _renew(self) -> bool:
        assert self._holder
        ours = {"job_id": self.job_id, "status": "running", "holder": self._holder.token}
        renew = trials.update().filter_by(**ours).values(lease_until=Now() + TRIAL_LEASE_SECONDS)
        with suppress(StoreError), self.db.write() as connection:  # the next beat tries again
            connection.execute(renew)
        return True


def taken_over(job_id: int, job: Row | None) -> TakenOverError:
    if job is None:
        return TakenOverError(f"Job {job_id} was deleted.")
    fate = "cancelled" if job.status == "cancelled" else "taken over by another process"
    return TakenOverError(f"Job {job_id} was {fate}.")


@dataclass(kw_only=True)
class _StoredEntry(Entry):
    ledger: StoredLedger
    job: Any
    connection: sa.Connection = field(init=False)
    changes: dict[str, Any] = field(default_factory=dict)

    def reclaim(self) -> int | None:
        if self.ledger.refusal:
            raise ConflictError(self.ledger.refusal)
        if self.job.kind != "study":
            return None
        if (number := self.ledger.already_asked(self.connection)) is not None:
            return number
        open_trials = self.connection.execute(_OPEN_TRIALS, {"job": self.ledger.job_id}).all()
        for number, holder, lease_until in sorted(open_trials):
            if lease_until < self.job.now or (holder and is_gone(holder)):
                self._update(number, self.ledger.hold(self.job.now))
                return int(number)
        return None

    def add(self, trial: Trial) -> None:
        values = vars(trial) | {"params": plain(trial.params), "job_id": self.ledger.job_id}
        values |= self.ledger.hold(self.job.now) | self._next_revision()
        self.connection.execute(_INSERT_TRIAL, values)
        if self.job.kind == "study":  # it may have ended under a smaller budget
            self.changes |= _RUNNING

    def finish(self, trial: Trial) -> None:
        result = {name: plain(getattr(trial, name)) for name in _RESULT}
        self._update(trial.number, result | self._next_revision())
        self.changes["crashes"] = 0

    def extend(self, n_trials: int, time_budget: float | None) -> None:
        self.changes |= {"n_trials": n_trials, "time_budget": time_budget, **_RUNNING}

    def drop_open(self) -> None:
        ours = trials.delete().filter_by(job_id=self.ledger.job_id, status="running")
        self.connection.execute(ours)

    def summarise(
        self, trials_done: int, best: Trial | None, seconds: float, ended: StopReason | None
    ) -> None:
        self.changes["trials_done"] = trials_done
        if best and best.number != self.job.best_number:
            records = [*self.job.records, [trials_done, best.score]][-_RECORDS_KEPT:]
            self.changes |= {
                "best_number": best.number,
                "best_score": best.score,
                "records": records,
            }
        if self.job.status != "running":
            return
        self.changes |= {"seconds": seconds, "stop_reason": ended}
        if ended and self.job.kind == "study":  # other jobs have a model to fit first
            error = None if best else _NO_RESULT[ended]
            self.changes |= {"status": "succeeded" if best else "failed", "error": error}

    def _next_revision(self) -> dict[str, int]:
        self.changes["revision"] = self.job.revision + 1
        return {"revision": self.changes["revision"]}

    def _update(self, number: int, values: dict[str, Any]) -> None:
        self.connection.execute(
            _UPDATE_TRIAL, {"job": self.ledger.job_id, "trial": number} | values
        )
