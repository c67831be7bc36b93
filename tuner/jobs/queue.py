"""The queue worker: it gives the submitted jobs their turns."""

import logging
import time

from tuner.errors import StoreError
from tuner.jobs.turn import Turn
from tuner.store.database import Database, database_url
from tuner.store.leases import lease_next
from tuner.store.turns import TURN_SECONDS, read_queue, should_give_way
from tuner.tuning.run import Resources

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0
_MOST_AT_ONCE = 2
"""A job that is slow to give way runs on beside the next, because stopping a fit would waste it."""

log = logging.getLogger("tuner")


class QueueWorker:
    """It outlasts a database that is down or full, and a job that breaks it."""

    def __init__(self, target: str, resources: Resources) -> None:
        database_url(target)  # a URL that cannot be read is not worth waiting for
        self._target = target
        self._resources = resources
        self._turns: list[Turn] = []
        self._is_stopping = False  # no Event, whose lock a signal handler could find held

    def stop(self) -> None:
        """Make `work` put its jobs back in the queue and return."""
        self._is_stopping = True

    def work(self) -> None:
        db: Database | None = None
        while not self._is_stopping:
            try:
                if db is None:
                    db = Database(self._target)
                    log.info("Waiting for jobs in %s.", db.label)
                self._look(db)
            except StoreError as error:
                log.warning("%s. Waiting.", error)
                time.sleep(_RETRY_SECONDS)
        for turn in self._turns:
            turn.stop()
        for turn in self._turns:
            turn.join()

    def _look(self, db: Database) -> None:
        self._turns = [turn for turn in self._turns if turn.is_alive()]
        current = next((turn for turn in self._turns if not turn.is_aside), None)
        if current is None:
            # Its own jobs' leases may have lapsed while the database was away.
            if lease := lease_next(db, but=[turn.job_id for turn in self._turns]):
                self._turns.append(Turn(lease, self._resources))
                self._turns[-1].start()
            else:
                time.sleep(_IDLE_SECONDS)
            return
        if current.seconds > TURN_SECONDS:
            current.give_way(should_give_way(read_queue(db), current.job_id))
        if current.seconds_overdue > TURN_SECONDS and len(self._turns) < _MOST_AT_ONCE:
            current.step_aside()
        current.join(_IDLE_SECONDS)
