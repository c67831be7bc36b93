"""The queue worker: it claims submitted jobs one after another and runs them."""

import logging
import threading
from contextlib import suppress
from dataclasses import replace

from tuner.errors import StoreError, TakenOverError
from tuner.jobs.run import Runner
from tuner.jobs.views import job_view
from tuner.store.claims import Claim, claim_next
from tuner.store.database import Database

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0

log = logging.getLogger("tuner")


class _Shutdown(BaseException):
    pass


class QueueWorker:
    def __init__(self, db: Database, runner: Runner) -> None:
        self._db = db
        self._runner = replace(runner, check=self._check)
        self._stopping = threading.Event()

    def stop(self) -> None:
        """Make `work` put its job back in the queue and return."""
        self._stopping.set()

    def work(self) -> None:
        claim: Claim | None = None
        while not self._stopping.is_set():
            try:
                if claim:
                    claim.restart()
                elif not (claim := claim_next(self._db)):
                    self._stopping.wait(_IDLE_SECONDS)
                    continue
                self._run(claim)
            except StoreError as error:  # keep the claim: the database may be back in time
                log.warning("%s. Waiting.", error)
                self._stopping.wait(_RETRY_SECONDS)
                continue
            except TakenOverError as error:
                log.info("%s", error)
            except Exception:  # the claim lapses, and counts as a crash
                log.exception("Job %s broke its worker.", claim and claim.job.id)
                self._stopping.wait(_RETRY_SECONDS)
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
            job = job_view(self._db, claim.job.id)
            log.info(
                "Job %d %s after %d trials. %s",
                job.id,
                job.status,
                job.trials_done,
                job.error or "",
            )

    def _check(self) -> None:
        if self._stopping.is_set():
            raise _Shutdown
