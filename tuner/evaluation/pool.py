"""The local pool of worker processes.

Each slot is a loky executor with a single process, so a crash or a kill touches one fit only.
Slots outlive a run and serve the next, because starting one costs seconds.
"""

import math
import multiprocessing.resource_tracker
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Hashable
from concurrent import futures
from contextlib import suppress
from typing import Any

import psutil
from joblib.externals.loky import ProcessPoolExecutor
from joblib.externals.loky.process_executor import (
    BrokenProcessPool,
    TerminatedWorkerError,
)

from tuner.errors import TunerError, describe
from tuner.evaluation import parcel, worker_process
from tuner.evaluation.workers import Call, Failure, Workers, timed_out

# One thread a worker, however many workers there are: the number of threads changes rounding.
_THREAD_LIMITS = dict.fromkeys(
    [
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "BLIS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
        "NUMBA_NUM_THREADS",
        "NUMEXPR_NUM_THREADS",
        "LOKY_MAX_CPU_COUNT",  # what an estimator's own n_jobs=-1 counts
    ],
    "1",
)
_RESPAWN_SECONDS = 3.0
"""How long an unwanted fit may go on before a new process is the cheaper way to be rid of it."""
_WARM_SECONDS = 300.0
_MOST_FAILED_LOADS = 3


class _Slot:
    def __init__(self) -> None:
        self._executor = ProcessPoolExecutor(
            1, initializer=worker_process.initialise, initargs=(os.getpid(),), env=_THREAD_LIMITS
        )
        self.pid: futures.Future[int] = _shared.spawner.submit(self._spawn).result()
        self.future: futures.Future[Any] | None = None
        self.call: Call | None = None
        """None while the slot is idle or loading."""
        self.key: Hashable = None
        self.deadline = math.inf

    def _spawn(self) -> Any:
        if hasattr(signal, "pthread_sigmask"):
            # The child inherits the mask, so Ctrl-C cannot break it while it starts. Starting the
            # tracker would lift the mask, so that comes first.
            multiprocessing.resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        return self._executor.submit(os.getpid)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> None:
        try:
            if self.pid.done():
                psutil.Process(self.pid.result())  # loky takes a moment to notice a death
            self.future = self._executor.submit(function, *arguments)
        except (BrokenProcessPool, psutil.NoSuchProcess) as error:
            self.future = futures.Future()
            self.future.set_exception(_DiedIdleError(str(error)))

    def memory(self) -> int:
        """Bytes of its own, without the data that all workers share."""
        with suppress(psutil.Error):
            usage = psutil.Process(self.pid.result()).memory_info()
            return int(usage.rss - getattr(usage, "shared", 0))
        return 0

    def kill(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)


class _DiedIdleError(Exception):
    """The process was already dead when it was given work, so the work is not to blame."""


class _Shared:
    """What all pools of this process have in common."""

    def __init__(self) -> None:
        # Linux ends a worker when the thread that started it ends, so one lasting thread does it.
        self.spawner = futures.ThreadPoolExecutor(1, "tuner-spawner")
        self._lock = threading.Lock()
        self._warm: dict[_Slot, threading.Timer] = {}

    def take(self) -> _Slot:
        with self._lock:
            if not self._warm:
                return _Slot()
            slot, timer = self._warm.popitem()
        timer.cancel()
        return slot

    def keep(self, slot: _Slot) -> None:
        slot.submit(worker_process.unload)
        timer = threading.Timer(_WARM_SECONDS, self._retire, [slot])
        timer.daemon = True
        with self._lock:
            self._warm[slot] = timer
        timer.start()

    def _retire(self, slot: _Slot) -> None:
        with self._lock:
            is_unused = self._warm.pop(slot, None)
        if is_unused:
            slot.kill()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.__init__)  # type: ignore[misc]


class Pool(Workers):
    """`size` processes that each hold `work`. A fit that outgrows `memory_limit` bytes is ended."""

    def __init__(self, work: Any, size: int, memory_limit: int | None = None) -> None:
        self._memory_limit = memory_limit
        self._slots: list[_Slot] = []
        self._waiting: dict[Hashable, Call] = {}
        self._failed_loads = 0
        self._folder = parcel.pack(work)
        try:
            for _ in range(size):
                self._add_slot()
        except BaseException:
            self.close()
            raise

    @property
    def idle(self) -> int:
        return sum(slot.future is None for slot in self._slots) - len(self._waiting)

    def start(self, key: Hashable, call: Call) -> None:
        self._waiting[key] = call
        self._dispatch()

    def abandon(self, key: Hashable) -> None:
        self._waiting.pop(key, None)
        for slot in self._slots:
            if slot.call and slot.key == key:
                slot.key = None
                slot.deadline = min(slot.deadline, time.monotonic() + _RESPAWN_SECONDS)

    def collect(self, seconds: float) -> list[tuple[Any, Any]]:
        busy = {slot.future: slot for slot in self._slots if slot.future}
        deadline = min((slot.deadline for slot in busy.values()), default=math.inf)
        patience = max(0, min(seconds, deadline - time.monotonic()))
        futures.wait(busy, patience, return_when=futures.FIRST_COMPLETED)
        results = []
        for future, slot in busy.items():
            if slot.call is None:
                if future.done():
                    self._finish_loading(slot, future.exception())
                continue
            key, call = slot.key, slot.call
            if future.done() and isinstance(future.exception(), _DiedIdleError):
                self._replace(slot)
                if key is not None:
                    self._waiting[key] = call
            elif future.done():
                results.append((key, self._finish_call(slot, future)))
            elif failure := self._overrun(slot, call):
                self._replace(slot)
                results.append((key, failure))
        self._dispatch()
        return [(key, result) for key, result in results if key is not None]

    def close(self) -> None:
        slots, self._slots = self._slots, []
        futures.wait([slot.future for slot in slots if slot.future], 0.2)
        for slot in slots:
            if slot.future is None or (slot.future.done() and not slot.future.exception()):
                _shared.keep(slot)
            else:
                slot.kill()
        parcel.discard(self._folder)

    def _add_slot(self) -> None:
        slot = _shared.take()
        self._slots.append(slot)
        slot.call, slot.deadline = None, math.inf
        slot.submit(worker_process.load, self._folder, os.getcwd(), sys.path)

    def _replace(self, slot: _Slot) -> None:
        self._slots.remove(slot)
        slot.kill()
        self._add_slot()

    def _dispatch(self) -> None:
        for slot in self._slots:
            if slot.future is None and self._waiting:
                slot.key = next(iter(self._waiting))
                slot.call = self._waiting.pop(slot.key)
                slot.deadline = time.monotonic() + (slot.call.timeout or math.inf)
                slot.submit(worker_process.run, slot.call)

    def _finish_loading(self, slot: _Slot, error: BaseException | None) -> None:
        if error is None:
            slot.future, self._failed_loads = None, 0
            return
        self._failed_loads += not isinstance(error, _DiedIdleError)
        if self._failed_loads >= _MOST_FAILED_LOADS * len(self._slots):
            raise TunerError(f"The workers cannot load the job. {_explain(error)}") from error
        self._replace(slot)

    def _finish_call(self, slot: _Slot, future: futures.Future[Any]) -> Any:
        slot.future, slot.call, slot.deadline = None, None, math.inf
        error = future.exception()
        if isinstance(error, BrokenProcessPool):
            self._replace(slot)
        return future.result() if error is None else Failure(_explain(error))

    def _overrun(self, slot: _Slot, call: Call) -> Failure | None:
        if time.monotonic() >= slot.deadline:
            return timed_out(call) if call.timeout else Failure("The fit was no longer wanted.")
        if self._memory_limit and slot.memory() > self._memory_limit:
            megabytes = self._memory_limit // 2**20
            return Failure(f"The fit was stopped at its memory limit of {megabytes} MB.")
        return None


def _explain(error: BaseException) -> str:
    if not isinstance(error, TerminatedWorkerError):
        return describe(error)
    # loky has the exit code in its message alone, as in {SIGSEGV(-11)}.
    code = re.search(r"\{(\w+\(-?\d+\))\}", str(error))
    cause = code[1] if code else "an unknown cause"
    hint = ", which usually means that memory ran out" if "SIGKILL" in cause else ""
    return f"The worker process died of {cause}{hint}."
