"""One turn of one job at a queue worker."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tuner.errors import StoreError, TakenOverError, TunerError
from tuner.jobs.run import Ending, run_job
from tuner.store.leases import Lease
from tuner.store.turns import record_usage
from tuner.tuning.resources import Listener, Resources
from tuner.utils.rounding import counted
from tuner.workers.placement import wait_for_place

Result = TypeVar("Result")

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 15.0
_SEARCH_FOR_A_START = 3
"""Each turn reads the table again, so it searches at least so many times as long as that took."""

log = logging.getLogger("tuner")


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
            ending = self._persist(self._run, before_again=lease.restart)
            self._persist(ending.store)  # the model waits in memory, and is not fitted again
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
            fate = "gave way" if ending.status == "queued" else ending.status
            trials = counted(ending.study.trials_done, "trial")
            log.info("Job %d %s after %s. %s", job.id, fate, trials, ending.error or "")
        finally:
            with suppress(StoreError):
                record_usage(lease.db, job.started_by, self.seconds)
            lease.abandon()

    def _run(self) -> Ending:
        # Starting the fits' processes is waiting too, so it must come before the job's clock.
        with suppress(OSError, TunerError):  # the job meets the same trouble, and reports it
            wait_for_place(self._resources.workers, self._resources.cluster, "tuner.tuning.preload")
        listener = Listener(on_tick=self._tick, pauses=self._pauses)
        return run_job(self._lease, self._resources, listener)

    def _persist(
        self, step: Callable[[], Result], before_again: Callable[[], object] = lambda: None
    ) -> Result:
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
