"""Ask and tell for callers of the service. Any number of servers may share one study."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from tuner.engine.trial import Trial
from tuner.errors import ConflictError, NotFoundError, TakenOverError
from tuner.jobs.limits import Limits
from tuner.jobs.settings import DEFAULT_LEASE_SECONDS
from tuner.store.database import Database
from tuner.store.jobs import find_job, key_of, plan_of
from tuner.store.schema import LARGEST_ID, Now, trials
from tuner.store.trials import StoredLedger
from tuner.study import Study

_MOST_IN_MEMORY = 64


class _LeasingLedger(StoredLedger):
    """Its trials belong to no process here, only to a lease."""

    lease_seconds = DEFAULT_LEASE_SECONDS
    ask_key: str | None = None

    def hold(self, now: float) -> dict[str, Any]:
        return {"holder": None, "lease_until": now + self.lease_seconds, "ask_key": self.ask_key}

    def already_asked(self, connection: sa.Connection) -> int | None:
        if self.ask_key is None:
            return None
        number: int | None = connection.scalar(
            sa.select(trials.c.number).filter_by(job_id=self.job_id, ask_key=self.ask_key)
        )
        return number


@dataclass
class _Open:
    study: Study
    ledger: _LeasingLedger
    lock: threading.Lock = field(default_factory=threading.Lock)


class RemoteStudies:
    """Keeps the latest studies in memory, so that a call reads only what is new."""

    def __init__(self, db: Database, limits: Limits) -> None:
        self._db, self._limits = db, limits
        self._open: OrderedDict[int, _Open] = OrderedDict()
        self._lock = threading.Lock()

    def ask(self, job_id: int, retry_key: str | None) -> tuple[Trial | None, float]:
        """A trial, and the seconds for which it is the caller's."""
        with self._using(job_id) as opened:
            if opened.study.plan.n_trials is None:
                self._limits.check("trials", opened.study.trials_done + 1)
            opened.ledger.ask_key = retry_key and key_of("ask", retry_key)
            return opened.study.ask(), opened.ledger.lease_seconds

    def tell(self, job_id: int, number: int, score: float | None, error: str | None) -> Trial:
        with self._using(job_id) as opened:
            return opened.study.tell(min(max(number, -1), LARGEST_ID), score, error=error)

    def renew(self, job_id: int, number: int) -> float:
        with self._using(job_id) as opened, self._db.write() as connection:
            this = {"job_id": job_id, "number": min(max(number, -1), LARGEST_ID)}
            status = connection.scalar(sa.select(trials.c.status).filter_by(**this))
            if status is None:
                raise NotFoundError(f"Trial {number} was never asked of this study.")
            if status != "running":
                raise ConflictError(f"Trial {number} was already told.")
            seconds = opened.ledger.lease_seconds
            connection.execute(
                trials.update().filter_by(**this).values(lease_until=Now() + seconds)
            )
            return seconds

    @contextmanager
    def _using(self, job_id: int) -> Iterator[_Open]:
        with self._lock:
            opened = self._open.get(job_id)
        opened = opened or self._load(job_id)
        with self._lock:
            opened = self._open.setdefault(job_id, opened)
            self._open.move_to_end(job_id)
            if len(self._open) > _MOST_IN_MEMORY:
                self._open.popitem(last=False)
        try:
            with opened.lock:
                yield opened
        except TakenOverError:  # nobody owns a study, so it was deleted
            raise NotFoundError(f"There is no job {job_id}.") from None

    def _load(self, job_id: int) -> _Open:
        with self._db.read() as connection:
            job = find_job(connection, job_id)
        if job.kind != "study":
            raise ConflictError(f"Job {job_id} evaluates its own trials.")
        if job.settings.get("is_constrained"):
            raise ConflictError(f"Study {job_id} has constraints that only its own program knows.")
        ledger = _LeasingLedger(self._db, job_id)
        ledger.lease_seconds = job.settings.get("lease_seconds", DEFAULT_LEASE_SECONDS)
        return _Open(Study.from_plan(plan_of(job), ledger), ledger)
