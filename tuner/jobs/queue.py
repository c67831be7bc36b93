"""The queue worker: it claims submitted jobs one after another and runs them."""

import logging
import time
from contextlib import suppress
from dataclasses import replace

from tuner.errors import StoreError, TakenOverError
from tuner.jobs.run import Runner
from tuner.jobs.views import job_view
from tuner.store.claims import Claim, claim_next
from tuner.store.database import Database, database_url

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0

log = logging.getLogger("tuner")


class _Shutdown(BaseException):
    pass


class QueueWorker:
    def __init__(self, target: str, runner: Runner) -> None:
        database_url(target)  # a URL that cannot be read is not worth waiting for
        self._target = target
        self._runner = replace(runner, check=self._check)
        self._is_stopping = False  # no Event, whose lock a signal handler could find held

    def stop(self) -> None:
        """Make `work` put its job back in the queue and return."""
        self._is_stopping = True

    def work(self) -> None:
        db: Database | None = None
        claim: Claim | None = None
        while not self._is_stopping:
            try:
                if db is None:
                    db = Database(self._target)
                    log.info("Waiting for jobs in %s.", db.label)
                if claim:
                    claim.restart()
                elif not (claim := claim_next(db)):
                    time.sleep(_IDLE_SECONDS)
                    continue
                self._run(claim)
            except StoreError as error:  # keep the claim: the database may be back in time
                log.warning("%s. Waiting.", error)
                time.sleep(_RETRY_SECONDS)
                continue
            except TakenOverError as error:
                log.info("%s", error)
            except Exception:  # the claim lapses, and counts as a crash
                log.exception("Job %s broke its worker.", claim and claim.job.id)
                time.sleep(_RETRY_SECONDS)
            claim = None

    def _run(self, claim: Claim) -> None:
        log.info(
            "Job %d (%r) runs from trial %d.", claim.job.id, claim.job.name, claim.job.trials_done
        )
        try:
            self._runner.run(claim)
        except _Shutdown:
            with suppress(StoreError):  # then its lease runs out instead
                claim.release("queued")
            log.info("Job %d is back in the queue.", claim.job.id)
        else:
            job = job_view(claim.db, claim.job.id)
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
