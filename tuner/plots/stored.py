"""Loading the trials of stored jobs for figures."""

import threading

from cachetools import LRUCache

from tuner.plots.plotted_run import Run
from tuner.store.database import Database
from tuner.store.jobs import get_job
from tuner.store.trials import list_trials

_MOST_IN_MEMORY = 16


class StoredRuns:
    """A cache of recent jobs' runs, so that a page that follows one reads only its new trials."""

    def __init__(self, db: Database) -> None:
        self._db, self._lock = db, threading.Lock()
        self._known: LRUCache[int, tuple[int, Run]] = LRUCache(_MOST_IN_MEMORY)

    def get(self, job_id: int) -> Run:
        with self._lock:
            seen, run = self._known.get(job_id, (0, None))
            news = list_trials(self._db, job_id, seen, finished_only=True)
            if news or run is None:
                job = get_job(self._db, job_id)
                finished = [*(run.trials if run else []), *(new.trial for new in news)]
                metric = job.settings.get("metric") or "score"
                run = Run.seen_by(None, job.read_plan(), metric, finished)
                self._known[job_id] = news[-1].revision if news else seen, run
            return run
