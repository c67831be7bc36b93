"""Ask and tell for the callers of a server. Any number of servers may share one study."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache

from tuner.engine.curve import ScoreJson, score_from_json
from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import ConflictError, NotFoundError, TakenOverError
from tuner.jobs.limits import Limits
from tuner.jobs.requests import DEFAULT_LEASE_SECONDS
from tuner.store.database import Database
from tuner.store.jobs import get_job
from tuner.store.records import LARGEST_ID
from tuner.store.storage import RemoteStorage
from tuner.study.state import StudyState

_MOST_IN_MEMORY = 64


@dataclass
class _OpenStudy:
    state: StudyState
    storage: RemoteStorage
    lock: threading.Lock = field(default_factory=threading.Lock)


class OpenStudies:
    """The studies that a server has used last, kept in memory so that a call reads only news.

    `client` is any text that tells one caller from another, so that a caller whose lease has ended
    cannot write to a trial that another has taken.
    """

    def __init__(self, db: Database, limits: Limits) -> None:
        self._db, self._limits = db, limits
        self._open = lru_cache(_MOST_IN_MEMORY)(self._load)

    def ask(self, job_id: int, client: str, retry_key: str | None) -> tuple[Trial | None, float]:
        """Return the next trial, if there is one, and the seconds for which it is the caller's."""
        with self._using(job_id, client) as study:
            if study.state.plan.n_trials is None:
                self._limits.check("trials", study.state.trials_done + 1)
            study.storage.retry_key = retry_key
            return study.state.ask(), study.storage.lease_seconds

    def report(
        self, job_id: int, client: str, number: int, score: ScoreJson, step: int | None
    ) -> bool:
        """Record a step's score, where None stands for NaN, and return whether to prune."""
        with self._using(job_id, client) as study:
            state, number = study.state, _in_range(number)
            state.report(number, state.plan.objectives.checked(score_from_json(score)), step)
            return state.should_prune(number)

    def tell(
        self,
        job_id: int,
        client: str,
        number: int,
        score: object,
        error: str | None,
        pruned: bool,
        notes: Json,
    ) -> Trial:
        with self._using(job_id, client) as study:
            outcome = study.state.plan.objectives.outcome(score, error, pruned, notes)
            return study.state.tell(_in_range(number), outcome)

    def add(self, job_id: int, params: Json, score: ScoreJson, notes: Json) -> Trial:
        with self._using(job_id) as study:
            self._limits.check("trials", study.state.trials_done + 1)
            outcome = study.state.plan.objectives.outcome(score_from_json(score), notes=notes)
            return study.state.add(params, outcome)

    def release(self, job_id: int, client: str, number: int) -> None:
        with self._using(job_id, client) as study:
            study.state.release(_in_range(number))

    def renew(self, job_id: int, client: str, number: int) -> float:
        """Renew the caller's lease on a trial, and return its length in seconds."""
        with self._using(job_id, client) as study:
            study.storage.renew(number)
            return study.storage.lease_seconds

    @contextmanager
    def _using(self, job_id: int, client: str = "") -> Iterator[_OpenStudy]:
        study = self._open(job_id)
        try:
            with study.lock:
                study.storage.client = client
                yield study
        except TakenOverError:  # nobody owns a study, so it was deleted
            raise NotFoundError(f"There is no job {job_id}.") from None

    def _load(self, job_id: int) -> _OpenStudy:
        job = get_job(self._db, job_id)
        if job.kind != "study":
            raise ConflictError(f"Job {job_id} evaluates its own trials.")
        if job.settings.get("is_constrained"):
            raise ConflictError(f"Study {job_id} has constraints that only its own program knows.")
        seconds = job.settings.get("lease_seconds", DEFAULT_LEASE_SECONDS)
        storage = RemoteStorage(self._db, job_id, seconds)
        return _OpenStudy(StudyState(job.read_plan(), storage), storage)


def _in_range(number: int) -> int:
    return min(max(number, -1), LARGEST_ID)
