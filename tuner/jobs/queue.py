"""The queue worker: it gives the submitted jobs their turns."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tuner.errors import StoreError, TakenOverError, TunerError
from tuner.jobs.run import run_job
from tuner.store.database import Database, database_url
from tuner.store.jobs import get_job
from tuner.store.leases import Lease, lease_next
from tuner.store.turns import TURN_SECONDS, QueueEntry, read_queue, record_usage, should_give_way
from tuner.tuning.resources import Listener, Resources
from tuner.utils.rounding import counted
from tuner.workers.placement import wait_for_place

_IDLE_SECONDS = 0.3
_RETRY_SECONDS = 2.0

log = logging.getLogger("tuner")

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
_SEARCH_FOR_A_START = 3
"""Each turn reads the table again, so it searches at least so many times as long as that took."""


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

    def _ask_to_give_way(self, turn: "Turn", queue: list[QueueEntry]) -> None:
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


class _BackToTheQueue(BaseException):
    """The worker is stopping, or has cut this turn off."""


class Turn(threading.Thread):
    """A thread that runs one leased job until it ends or gives way to another."""

    def __init__(self, lease: Lease, resources: Resources) -> None:
        super().__init__(name="tuner-turn", daemon=True)
        self._lease, self._resources = lease, resources
        self.job_id = lease.job.id
        self.is_aside = False
        """Whether the worker has gone on to the next job."""
        self._began = time.monotonic()
        self._start_up: float | None = None
        self._due_at: float | None = None
        self._is_pausing = self._is_cut_off = False
        self._stopping = threading.Event()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def seconds_overdue(self) -> float:
        """The time since the job was asked to give way, or 0 if it was not."""
        return 0.0 if self._due_at is None else time.monotonic() - self._due_at

    def give_way(self, is_due: bool) -> None:
        """Ask the job to pause after its open trials, or withdraw that request."""
        self._due_at = (self._due_at or time.monotonic()) if is_due else None

    def step_aside(self) -> None:
        """Let the worker start the next job while this one's fits run on."""
        with suppress(TakenOverError):
            self._lease.step_aside()
        self.is_aside = True

    def cut_off(self) -> None:
        """End the turn at once and drop its running fits, which the next turn runs again."""
        self._is_cut_off = True

    def stop(self) -> None:
        self._stopping.set()

    def run(self) -> None:
        lease, job = self._lease, self._lease.job
        log.info("Job %d (%r) runs from trial %d.", job.id, job.name, job.trials_done)
        try:
            self._persist(self._run, before_again=lease.restart)
        except _BackToTheQueue:
            with suppress(StoreError, TakenOverError):  # then its lease runs out instead
                lease.release("queued")
            log.info("Job %d is back in the queue.", job.id)
        except TakenOverError as error:
            log.info("%s", error)
        except Exception:  # the lease lapses, and counts as a crash
            log.exception("Job %d broke its worker.", job.id)
            self._stopping.wait(_FIRST_PAUSE)
        else:
            with suppress(TunerError):  # the database or the job may be gone by now
                job = get_job(lease.db, job.id)
                fate = "gave way" if job.status in ("queued", "running") else job.status
                trials = counted(job.trials_done, "trial")
                log.info("Job %d %s after %s. %s", job.id, fate, trials, job.error or "")
        finally:
            with suppress(StoreError):
                record_usage(lease.db, job.started_by, self.seconds)
            lease.abandon()

    def _run(self) -> None:
        # Starting the fits' processes is waiting too, so it must come before the job's clock.
        with suppress(OSError, TunerError):  # the job meets the same trouble, and reports it
            wait_for_place(self._resources.workers, self._resources.cluster, "tuner.tuning.preload")
        listener = Listener(on_tick=self._tick, pauses=self._pauses)
        # During an outage at the end, the model waits in memory and is not fitted again.
        run_job(self._lease, self._resources, listener, persist=self._persist)

    def _persist(
        self, step: Callable[[], None], before_again: Callable[[], object] = lambda: None
    ) -> None:
        """Repeat a step until the database takes it, and keep the lease meanwhile."""
        pause = 0.0
        while True:
            try:
                if pause:
                    before_again()
                return step()
            except StoreError as error:
                log.warning("Job %d: %s. Waiting.", self.job_id, error)
                with suppress(StoreError):
                    self._lease.explain_wait(f"{error}. The job waits, and will go on by itself.")
            pause = min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            if self._stopping.wait(pause):
                raise _BackToTheQueue

    def _tick(self) -> None:
        self._start_up = self._start_up or self.seconds
        if self._stopping.is_set() or self._is_cut_off:
            raise _BackToTheQueue

    def _pauses(self) -> bool:
        """Return whether the search should pause.

        Once that is true it stays so, because the search may have closed its last trial on it.
        """
        is_worth_it = self.seconds > (1 + _SEARCH_FOR_A_START) * (self._start_up or 0)
        self._is_pausing |= self._due_at is not None and is_worth_it
        return self._is_pausing
