"""Stored jobs as runs to draw."""

import threading
from collections import OrderedDict

from tuner.plots.run import Run
from tuner.store.database import Database
from tuner.store.jobs import find_job, plan_of
from tuner.store.schema import trials
from tuner.store.trials import changed_trials

_MOST_IN_MEMORY = 16


class StoredRuns:
    """Keeps the latest runs in memory, so that a page that follows one reads only what is new."""

    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._known: OrderedDict[int, tuple[int, Run]] = OrderedDict()

    def get(self, job_id: int) -> Run:
        with self._lock, self._db.read() as connection:
            job = find_job(connection, job_id)
            seen, run = self._known.pop(job_id, (0, None))
            news = changed_trials(connection, job_id, seen, trials.c.status != "running")
            if news or run is None:
                finished = [*(run.trials if run else []), *(trial for _, trial in news)]
                run = Run(plan_of(job), job.settings.get("metric") or "score", finished)
            self._known[job_id] = job.revision, run
            if len(self._known) > _MOST_IN_MEMORY:
                self._known.popitem(last=False)
            return run
