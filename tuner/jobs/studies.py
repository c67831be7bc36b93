"""Ask and tell for the callers of a server. Any number of servers may share one study."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from tuner.errors import ConflictError, NotFoundError, TakenOverError
from tuner.jobs.submit import DEFAULT_LEASE_SECONDS
from tuner.store.database import Database
from tuner.store.earlier import read_kept
from tuner.store.jobs import get_job
from tuner.store.storage import RemoteStorage
from tuner.study.state import StudyState

_MOST_IN_MEMORY = 64


class OpenStudies:
    """The studies that a server has used last, kept in memory so that a call reads only news."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._open = lru_cache(_MOST_IN_MEMORY)(self._load)

    @contextmanager
    def using(self, job_id: int, client: str = "") -> Iterator[tuple[StudyState, RemoteStorage]]:
        """Lend a study and its storage to one call at a time.

        `client` is any text that tells one caller from another, so that a caller whose lease has
        ended cannot write to a trial that another has taken.
        """
        study, storage, lock = self._open(job_id)
        try:
            with lock:
                storage.client = client
                yield study, storage
        except TakenOverError:  # nobody owns a study, so it was deleted
            raise NotFoundError(f"There is no job {job_id}.") from None

    def _load(self, job_id: int) -> tuple[StudyState, RemoteStorage, threading.Lock]:
        job = get_job(self._db, job_id)
        if job.kind != "study":
            raise ConflictError(f"Job {job_id} evaluates its own trials.")
        if job.settings.get("is_constrained"):
            raise ConflictError(f"Study {job_id} has constraints that only its own program knows.")
        seconds = job.settings.get("lease_seconds", DEFAULT_LEASE_SECONDS)
        storage = RemoteStorage(self._db, job_id, seconds)
        plan = replace(job.read_plan(), earlier=read_kept(self._db, job_id))
        return StudyState(plan, storage), storage, threading.Lock()
