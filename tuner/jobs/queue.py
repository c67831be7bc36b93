"""The queue worker: it takes submitted jobs one after another and runs them."""

import logging
import time
from contextlib import suppress

from tuner.errors import StoreError, TakenOverError
from tuner.jobs.run import run_job
from tuner.jobs.views import job_view
from tuner.store.database import Database, database_url
from tuner.store.leases import Lease, lease_next
from tuner.tuning.run import Listener, Resources

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0

log = logging.getLogger("tuner")


class _Shutdown(BaseException):
    pass


class QueueWorker:
    """It outlasts a database that is down, and a job that breaks it."""

    def __init__(self, target: str, resources: Resources) -> None:
        database_url(target)  # a URL that cannot be read is not worth waiting for
        self._target = target
        self._resources = resources
        self._is_stopping = False  # no Event, whose lock a signal handler could find held

    def stop(self) -> None:
        """Make `work` put its job back in the queue and return."""
        self._is_stopping = True

    def work(self) -> None:
        db: Database | None = None
        lease: Lease | None = None
        while not self._is_stopping:
            try:
                if db is None:
                    db = Database(self._target)
                    log.info("Waiting for jobs in %s.", db.label)
                if lease:
                    lease.restart()
                elif not (lease := lease_next(db)):
                    time.sleep(_IDLE_SECONDS)
                    continue
                self._run(lease)
            except StoreError as error:  # keep the lease: the database may be back in time
                log.warning("%s. Waiting.", error)
                time.sleep(_RETRY_SECONDS)
                continue
            except TakenOverError as error:
                log.info("%s", error)
            except Exception:  # the lease lapses, and counts as a crash
                log.exception("Job %s broke its worker.", lease and lease.job.id)
                time.sleep(_RETRY_SECONDS)
            lease = None

    def _run(self, lease: Lease) -> None:
        log.info(
            "Job %d (%r) runs from trial %d.", lease.job.id, lease.job.name, lease.job.trials_done
        )
        try:
            run_job(lease, self._resources, Listener(on_tick=self._check))
        except _Shutdown:
            with suppress(StoreError):  # then its lease runs out instead
                lease.release("queued")
            log.info("Job %d is back in the queue.", lease.job.id)
        else:
            job = job_view(lease.db, lease.job.id)
            log.info(
                "Job %d %s after %d trials. %s",
                job.id,
                job.status,
                job.trials_done,
                job.error or "",
            )

    def _check(self) -> None:
        if self._is_stopping:
            raise _Shutdown
