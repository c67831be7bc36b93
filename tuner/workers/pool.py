"""The local pool of worker processes.

Each call has a process to itself, so a crash or a kill touches one fit only. Processes outlive a
run and serve the next, because starting one costs seconds.
"""

import gc
import math
import multiprocessing.process
import os
import sys
import threading
import time
import warnings
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import wait

from tuner.errors import TunerError
from tuner.workers import shared_work
from tuner.workers.calls import POLL_SECONDS, Call, Failure, Finished, Workers, out_of_time
from tuner.workers.worker_process import (
    ONE_THREAD,
    WORKER_NAME,
    Abandon,
    CheckIn,
    GoOn,
    Import,
    Load,
    Unload,
    WorkerProcess,
    can_fork,
)

_RESPAWN_SECONDS = 3.0
"""How long an unwanted fit may go on before a new process is the cheaper way to be rid of it."""
_WARM_SECONDS = 300.0
"""How long an unused process waits for the next run."""
_MOST_FAILED_LOADS = 3
_UNMAP_SECONDS = 1.0
"""How long the workers get to unmap the arrays, whose file Windows cannot remove until then."""


def _start_process(environment: dict[str, str]) -> WorkerProcess:
    """Start a worker, even from a daemonic process such as one of a `multiprocessing.Pool`.

    Python forbids that for fear of orphans, but our workers end with their parent.
    """
    current = multiprocessing.current_process()
    was_daemon, current.daemon = current.daemon, False
    try:
        return WorkerProcess(environment)
    finally:
        current.daemon = was_daemon


class _WarmProcesses:
    """The worker processes that no pool is using now, kept for the next one."""

    def __init__(self) -> None:
        self._spawner = ThreadPoolExecutor(1, "tuner-spawner")
        self._lock = threading.Lock()
        self._timers: dict[WorkerProcess, threading.Timer] = {}
        self._loading: set[WorkerProcess] = set()
        """Those that have yet to answer the `Load` of a pool that is closed."""

    def take(self) -> WorkerProcess:
        with self._lock:
            for process in reversed(list(self._timers)):
                if process in self._loading and not process.has_answered_or_died:
                    continue  # it may hang in the work that it was given
                self._timers.pop(process).cancel()
                if process in self._loading:
                    self._loading.remove(process)
                    process.receive()
                if process.is_alive:
                    return process
        return self.spawn(ONE_THREAD)

    def spawn(self, environment: dict[str, str]) -> WorkerProcess:
        return self._spawner.submit(_start_process, environment).result()

    def keep(self, process: WorkerProcess, is_loading: bool = False) -> None:
        timer = threading.Timer(_WARM_SECONDS, self._retire, [process])
        timer.daemon = True
        with self._lock:
            self._timers[process] = timer
            if is_loading:
                self._loading.add(process)
        timer.start()

    def _retire(self, process: WorkerProcess) -> None:
        with self._lock:
            is_unused = self._timers.pop(process, None)
            self._loading.discard(process)
        if is_unused:
            process.kill()


_warm = _WarmProcesses()


def _forget_the_parents_workers() -> None:
    """A forked child must neither use its parent's workers nor, when it exits, end them."""
    global _warm
    _warm = _WarmProcesses()
    children = multiprocessing.process._children  # type: ignore[attr-defined]
    children -= {child for child in children if child.name == WORKER_NAME}


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents_workers)


def warm_up(size: int, module: str, is_fresh: bool) -> None:
    """Have `size` processes ready for the next pool, with a module imported.

    A process that `is_fresh` has computed nothing yet, and so has started no pool of OpenMP threads
    that a fork would wait for in vain. It can import the module once for them all.
    """
    shared_work.start_cleaner()
    if is_fresh and can_fork():
        import_module(module)
        gc.freeze()  # or a collection would write to every page that they share
        with warnings.catch_warnings():
            # Python also counts the idle thread of Arrow's allocator, which handles forks itself.
            warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
            processes = [WorkerProcess(is_forked=True) for _ in range(size)]
    else:
        processes = [_warm.take() for _ in range(size)]
    for process in processes:
        process.send(Import(module))
        _warm.keep(process)


@dataclass(eq=False)
class _Slot:
    """A process of a pool, with what it is doing."""

    process: WorkerProcess
    request: Load | Call[object] | None
    """The request that the process is working on, or None if it is idle."""
    key: Hashable = None
    """The key of its call, or None if nobody wants the result."""
    deadline: float = math.inf


class Pool(Workers):
    """Workers in `size` processes. A call that outgrows `memory_limit` bytes is ended.

    With an `environment`, the processes are not kept for later pools. A user's own code needs that,
    because a kept process would hold on to its memory on the GPU.
    """

    def __init__(
        self,
        work: object,
        size: int,
        memory_limit: int | None = None,
        environment: dict[str, str] | None = None,
    ) -> None:
        self._memory_limit, self._environment = memory_limit, environment
        self._slots: list[_Slot] = []
        self._waiting: dict[Hashable, Call[object]] = {}
        self._sent_again: set[Hashable] = {None}
        """The calls that were resent after their process died before reading them. That happens
        only once, in case no process can read the call."""
        self._failed_loads = 0
        self._folder = shared_work.write(work)
        try:
            for _ in range(size):
                self._add_slot()
        except BaseException:
            self.close()
            raise

    @property
    def size(self) -> int:
        return len(self._slots)

    @property
    def idle(self) -> int:
        return sum(slot.request is None for slot in self._slots) - len(self._waiting)

    def start(self, key: Hashable, call: Call[object]) -> None:
        self._waiting[key] = call
        self._dispatch()

    def abandon(self, key: Hashable) -> None:
        self._waiting.pop(key, None)
        for slot in self._slots:
            if isinstance(slot.request, Call) and slot.key == key:
                slot.key = None
                slot.process.send(Abandon())
                slot.deadline = min(slot.deadline, time.monotonic() + _RESPAWN_SECONDS)

    def collect(self, seconds: float) -> Finished:
        busy = [slot for slot in self._slots if slot.request]
        deadline = min((slot.deadline for slot in busy), default=math.inf)
        if busy:
            patience = max(0, min(seconds, deadline - time.monotonic()))
            wait([slot.process.connection for slot in busy], patience)
        results = []
        for slot in busy:
            if isinstance(slot.request, Load):
                if slot.process.has_answered_or_died:
                    self._finish_loading(slot)
                continue
            if slot.process.has_answered_or_died:
                results += self._receive(slot)
            if slot.request and (failure := self._overrun(slot)):
                results.append((slot.key, failure))
                self._replace(slot)
        self._dispatch()
        return [(key, result) for key, result in results if key is not None]

    def close(self) -> None:
        slots, self._slots, deadline = self._slots, [], time.monotonic() + POLL_SECONDS
        unloading = []
        for slot in slots:
            # One that is about to answer is worth a moment's wait, to keep it warm.
            if slot.request and slot.process.answers_within(deadline - time.monotonic()):
                is_over = not isinstance(slot.process.receive(), CheckIn)
                slot.request = None if is_over else slot.request
            # One that is still loading is kept too, or in short runs it would never get ready.
            is_free = not (isinstance(slot.request, Call) or slot.process.is_in_mid_message)
            if is_free and slot.process.is_alive and self._environment is None:
                slot.process.send(Unload())
                unloading.append(slot)
            else:
                slot.process.kill()
        if shared_work.remove(self._folder, _UNMAP_SECONDS):
            for slot in unloading:
                _warm.keep(slot.process, is_loading=slot.request is not None)
        else:  # something in a worker still refers to the arrays
            for slot in unloading:
                slot.process.kill()
            shared_work.remove(self._folder, _UNMAP_SECONDS)

    def _add_slot(self, *, may_be_warm: bool = True) -> None:
        load = Load(self._folder, os.getcwd(), sys.path)
        if self._environment is not None:
            process = _warm.spawn(self._environment)
        else:
            process = _warm.take() if may_be_warm else _warm.spawn(ONE_THREAD)
        self._slots.append(_Slot(process, load))
        process.send(load)

    def _receive(self, slot: _Slot) -> Finished:
        answer = slot.process.receive()
        if isinstance(answer, CheckIn):
            goes_on = slot.key is not None and self.on_check_in(slot.key, answer.message)
            slot.process.send(GoOn() if goes_on else Abandon())
            slot.process.died_before_reading = (
                False  # it has read the call, whatever becomes of it now
            )
            return []
        is_unread = slot.process.died_before_reading and slot.key not in self._sent_again
        if is_unread:
            self._send_again(slot)
        slot.request, slot.deadline = None, math.inf
        return [] if is_unread else [(slot.key, answer)]

    def _replace(self, slot: _Slot) -> None:
        self._slots.remove(slot)
        slot.process.kill()
        # One that could not load may have had outdated modules, and so may the other warm ones.
        self._add_slot(may_be_warm=not isinstance(slot.request, Load))

    def _send_again(self, slot: _Slot) -> None:
        assert isinstance(slot.request, Call)
        self._sent_again.add(slot.key)
        self._waiting[slot.key] = slot.request

    def _dispatch(self) -> None:
        for slot in [slot for slot in self._slots if slot.request is None]:
            if not slot.process.is_alive:  # of its last fit or while idle, so not of the next
                self._replace(slot)
            elif self._waiting:
                slot.key = next(iter(self._waiting))
                slot.request = self._waiting.pop(slot.key)
                slot.deadline = time.monotonic() + (slot.request.timeout or math.inf)
                slot.process.send(slot.request)

    def _finish_loading(self, slot: _Slot) -> None:
        failure = slot.process.receive()
        if not isinstance(failure, Failure):
            slot.request, self._failed_loads = None, 0
            return
        self._failed_loads += 1
        if self._failed_loads >= _MOST_FAILED_LOADS * len(self._slots):
            raise TunerError(f"The workers cannot load the job. {failure.reason}")
        self._replace(slot)

    def _overrun(self, slot: _Slot) -> Failure | None:
        if time.monotonic() >= slot.deadline:
            if isinstance(slot.request, Call) and (seconds := slot.request.timeout):
                return Failure(out_of_time(seconds))
            return Failure("The fit was no longer wanted.")
        if self._memory_limit and slot.process.memory() > self._memory_limit:
            megabytes = self._memory_limit // 2**20
            return Failure(f"It was stopped at its memory limit of {megabytes} MB.")
        return None
