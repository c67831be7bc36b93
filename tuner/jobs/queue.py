"""The queue worker: it gives the submitted jobs their turns."""

import logging
import time

from tuner.errors import StoreError
from tuner.jobs.turn import Turn
from tuner.store.database import Database, database_url
from tuner.store.leases import Lease, lease_next
from tuner.store.turns import TURN_SECONDS, Entry, read_queue, should_give_way
from tuner.tuning.resources import Resources

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0
_MOST_AT_ONCE = 2
"""A job that is slow to give way runs on beside the next, because stopping a fit would waste it.
A second such job is cut off, since memory is limited too."""

log = logging.getLogger("tuner")


class QueueWorker:
    """It outlasts a database that is down or full, and a job that breaks it."""

    def __init__(self, target: str, resources: Resources) -> None:
        database_url(target)  # a URL that cannot be read is not worth waiting for
        self._target = target
        self._resources = resources
        self._turns: list[Turn] = []
        self._slow: set[int] = set()
        """Jobs that were cut off. They would only cut off each other, and neither get anywhere."""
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
            if lease := self._lease_next(db):
                self._turns.append(Turn(lease, self._resources))
                self._turns[-1].start()
            else:
                time.sleep(_IDLE_SECONDS)
            return
        if current.seconds > TURN_SECONDS:
            self._ask_to_give_way(current, read_queue(db))
        current.join(_IDLE_SECONDS)

    def _lease_next(self, db: Database) -> Lease | None:
        own = {turn.job_id for turn in self._turns}  # their leases may have lapsed in an outage
        if own and (lease := lease_next(db, but=own | self._slow)):
            return lease
        return lease_next(db, but=own)

    def _ask_to_give_way(self, turn: Turn, queue: list[Entry]) -> None:
        self._slow &= {entry.id for entry in queue}
        turn.give_way(should_give_way(queue, turn.job_id))
        if turn.seconds_overdue <= TURN_SECONDS:
            return
        contenders = [entry for entry in queue if not (entry.is_free and entry.id in self._slow)]
        if len(self._turns) < _MOST_AT_ONCE:
            turn.step_aside()
        elif should_give_way(contenders, turn.job_id):
            self._slow.add(turn.job_id)
            turn.cut_off()
