"""The queue worker: it gives the submitted jobs their turns."""

import logging
import time

from tuner.errors import StoreError
from tuner.jobs.turn import Turn
from tuner.store.database import Database, database_url
from tuner.store.leases import Lease, lease_next
from tuner.store.turns import TURN_SECONDS, QueueEntry, read_queue, should_give_way
from tuner.tuning.resources import Resources

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0

log = logging.getLogger("tuner")


class QueueWorker:
    """Runs the submitted jobs in turns, and outlasts a full or unreachable database.

    A job that is slow to give way runs on beside the next, because stopping a fit would waste it.
    Beyond `most_at_once` running jobs, a slow one is cut off, since memory is limited too.
    """

    def __init__(
        self,
        target: str,
        resources: Resources,
        turn_seconds: float = TURN_SECONDS,
        most_at_once: int = 2,
    ) -> None:
        database_url(target)  # a URL that cannot be read is not worth waiting for
        self._target, self._resources = target, resources
        self._turn_seconds, self._most_at_once = turn_seconds, most_at_once
        self._turns: list[Turn] = []
        self._slow: set[int] = set()
        """The jobs that were cut off. One never displaces another, or neither would progress."""
        self._is_stopping = False  # no Event, whose lock a signal handler could find held

    def stop(self) -> None:
        """Make `work` put its jobs back in the queue and return."""
        self._is_stopping = True

    def work(self) -> None:
        """Run jobs until `stop` is called."""
        db: Database | None = None
        while not self._is_stopping:
            try:
                if db is None:
                    db = Database(self._target)
                    log.info("Waiting for jobs in %s.", db.label)
                self._step(db)
            except StoreError as error:
                log.warning("%s. Waiting.", error)
                time.sleep(_RETRY_SECONDS)
        for turn in self._turns:
            turn.stop()
        for turn in self._turns:
            turn.join()

    def _step(self, db: Database) -> None:
        self._turns = [turn for turn in self._turns if turn.is_alive()]
        current = next((turn for turn in self._turns if not turn.is_aside), None)
        if current is None:
            if lease := self._lease_next(db):
                self._turns.append(Turn(lease, self._resources))
                self._turns[-1].start()
            else:
                time.sleep(_IDLE_SECONDS)
            return
        if current.seconds > self._turn_seconds:
            self._ask_to_give_way(current, read_queue(db))
        current.join(_IDLE_SECONDS)

    def _lease_next(self, db: Database) -> Lease | None:
        own = {turn.job_id for turn in self._turns}  # their leases may have lapsed in an outage
        if own and (lease := lease_next(db, but=own | self._slow)):
            return lease
        return lease_next(db, but=own)

    def _ask_to_give_way(self, turn: Turn, queue: list[QueueEntry]) -> None:
        self._slow &= {entry.id for entry in queue}
        turn.give_way(should_give_way(queue, turn.job_id))
        if turn.seconds_overdue <= self._turn_seconds:
            return
        contenders = [entry for entry in queue if not (entry.is_free and entry.id in self._slow)]
        if len(self._turns) < self._most_at_once:
            turn.step_aside()
        elif should_give_way(contenders, turn.job_id):
            self._slow.add(turn.job_id)
            turn.cut_off()
