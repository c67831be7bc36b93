"""One process of the pool: its handle in the parent, and the code that runs inside it."""

import ctypes
import gc
import importlib
import multiprocessing
import multiprocessing.resource_tracker
import os
import pickle
import re
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import cloudpickle
import psutil
from joblib import cpu_count
from joblib.externals.loky.backend.context import get_context
from threadpoolctl import threadpool_limits

from tuner.errors import describe
from tuner.workers import shared_work
from tuner.workers.calls import Call, Failure, abandonment, attempt
from tuner.workers.edited_code import check_imports
from tuner.workers.process_tree import ProcessTree, new_mark, set_mark

WORKER_NAME = "tuner-worker"
_PR_SET_PDEATHSIG = 1
_LIBRARY_HELPER = re.compile(r"resource_tracker|multiprocessing\.forkserver|popen_loky")
"""Matches the command lines of the helper processes that multiprocessing and joblib keep."""
_THREAD_LIMITS = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",  # what an estimator's own n_jobs=-1 counts
]
ONE_THREAD = dict.fromkeys(_THREAD_LIMITS, "1")
"""The environment for fits with any number of workers, because threads change rounding."""


def share_of_the_cores(workers: int) -> dict[str, str]:
    """Return the thread limits that share the cores among workers, unless the user set any."""
    if workers == 1 or os.environ.keys() & _THREAD_LIMITS:
        return {}
    return dict.fromkeys(_THREAD_LIMITS, str(max(1, cpu_count() // workers)))


@dataclass(frozen=True)
class Load:
    """Asks a worker to read the work object. It answers None, or a `Failure`."""

    folder: Path
    # The parent may have moved since the process was started for an earlier run.
    directory: str
    import_path: list[str]


class Unload:
    """Asks a worker to forget the work object. It does not answer."""


class Abandon:
    """Tells a worker that its call is no longer wanted. It still answers the call, but not this."""


@dataclass(frozen=True)
class CheckIn:
    """A message from a worker in the middle of a call. It waits for `GoOn` or `Abandon`."""

    message: object


class GoOn:
    """Tells a worker that has checked in to go on with its call."""


@dataclass(frozen=True)
class Import:
    """Asks a worker to import a module that it will need. It does not answer."""

    module: str


class WorkerProcess:
    """The parent's handle on one worker process.

    Linux ends the process when the thread that made it ends, so make it on a lasting thread. A
    process that `is_forked` begins with all that this one has imported. See `can_fork`.

    A process with an `environment` of its own runs a user's trainings. If a training leaves
    processes behind, the worker is ended with them, because its modules may still count on them.
    """

    def __init__(self, environment: dict[str, str] = ONE_THREAD, is_forked: bool = False) -> None:
        self.connection, theirs = multiprocessing.Pipe()
        mark = new_mark()
        arguments = theirs, os.getpid(), mark
        self._process: BaseProcess
        if is_forked:
            self._process = multiprocessing.get_context("fork").Process(
                target=_serve_forked, args=(*arguments, environment), daemon=True
            )
        else:  # unlike Python's own, loky's processes do not run the user's script again
            self._process = get_context("loky").Process(
                target=_serve, args=arguments, env=environment, daemon=True
            )
            if os.name == "posix":  # started any later, the tracker would lift the mask below
                multiprocessing.resource_tracker.ensure_running()
        self._process.name = WORKER_NAME
        with _ctrl_c_held_back():
            self._process.start()
        theirs.close()
        self._tree = ProcessTree(mark, self._process.pid)
        self._runs_trainings = environment is not ONE_THREAD
        self._before_trainings: set[psutil.Process] | None = None
        """The worker, and any processes that loading the user's modules has started."""
        if self._runs_trainings:
            self._tree.guard()
        self.is_in_mid_message = False
        """Whether a message is being passed. Ctrl-C may then leave half of it in the pipe."""
        self.died_before_reading = False
        """Whether it died before it had read the last request, which is then not to blame."""

    @property
    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    @property
    def has_answered_or_died(self) -> bool:
        return self.connection.poll() or not self.is_alive

    def answers_within(self, seconds: float) -> bool:
        return not self.is_in_mid_message and self.connection.poll(max(0, seconds))

    def send(self, request: Load | Unload | Abandon | GoOn | Import | Call[object]) -> None:
        message, self.is_in_mid_message = cloudpickle.dumps(request), True
        try:
            self.connection.send_bytes(message)
        except OSError:  # `receive` says how
            self.died_before_reading = True
        self.is_in_mid_message = False

    def receive(self) -> object:
        """Return its answer, or a `Failure` if it died. Check `has_answered_or_died` first."""
        message, self.is_in_mid_message = None, True
        try:
            message = self.connection.recv_bytes() if self.connection.poll() else None
        except (EOFError, OSError) as error:
            # A socket that closes with unread data is reset.
            self.died_before_reading |= isinstance(error, ConnectionResetError)
        self.is_in_mid_message = False
        if message is not None:
            answer = pickle.loads(message)
            if self._runs_trainings and not isinstance(answer, CheckIn):
                self._end_if_children_are_left()
            return answer
        self._process.join()
        return Failure(f"The worker process died of {cause_of_exit(self._process.exitcode or 0)}.")

    def memory(self) -> int:
        """Return the bytes that it uses, without the data that all workers share."""
        with suppress(psutil.Error):
            usage = psutil.Process(self._process.pid).memory_info()
            return int(usage.rss - getattr(usage, "shared", 0))
        return 0

    def kill(self) -> None:
        """End it with any processes that it has started, also if it has died already."""
        self._tree.end()
        self._process.join()
        self.connection.close()

    def _end_if_children_are_left(self) -> None:
        members = self._tree.members()
        if self._before_trainings is None:  # its first answer is to `Load`
            self._before_trainings = members
        elif not all(map(self._is_library_helper, members - self._before_trainings)):
            self.kill()

    def _is_library_helper(self, process: psutil.Process) -> bool:
        try:
            worker, command = psutil.Process(self._process.pid), process.cmdline()
            is_started_by_worker = process.ppid() == worker.pid and command != worker.cmdline()
        except psutil.Error:  # it has just ended
            return True
        return is_started_by_worker and bool(_LIBRARY_HELPER.search(" ".join(command)))


def can_fork() -> bool:
    """Return whether a fork is safe: it is not on macOS, or while other threads may hold locks."""
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def _ctrl_c_held_back() -> Iterator[None]:
    """A child inherits the mask, so Ctrl-C cannot break it while it starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def cause_of_exit(code: int) -> str:
    """Describe an exit code, such as "exit code 2" or "SIGSEGV"."""
    cause = signal.Signals(-code).name if -code in set(signal.Signals) else f"exit code {code}"
    return cause + ", which usually means that memory ran out" * (cause == "SIGKILL")


def _serve_forked(
    connection: Connection, parent: int, mark: int, environment: dict[str, str]
) -> None:
    os.environ.update(environment)
    threadpool_limits(1)  # the libraries that are loaded have read the environment already
    _serve(connection, parent, mark)


def _serve(connection: Connection, parent: int, mark: int) -> None:
    set_mark(mark)
    _end_with(parent)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    multiprocessing.current_process().daemon = False  # so that a fit may start processes too
    multiprocessing.set_start_method(None, force=True)  # and in Python's usual way, not loky's
    work: object = None
    began = time.time()
    abandonment.set(connection.poll)  # nothing else is sent during a call
    gc.disable()  # the first request imports scikit-learn, which leaves nothing to collect

    def check_in(message: object) -> bool:
        connection.send_bytes(cloudpickle.dumps(CheckIn(message)))
        return isinstance(pickle.loads(connection.recv_bytes()), GoOn)

    while True:
        try:
            message = connection.recv_bytes()
        except EOFError:
            return
        answer: object = None
        try:
            request = pickle.loads(message)
            if isinstance(request, Unload):
                work = None
                continue
            if isinstance(request, Import):
                with suppress(Exception):  # loading the work will meet it again, and say so
                    importlib.import_module(request.module)
                continue
            if isinstance(request, Abandon):
                continue
            if isinstance(request, Load):
                os.chdir(request.directory)
                sys.path[:] = request.import_path
                check_imports(since=began)
                work = shared_work.read(request.folder)
            else:
                answer = attempt(work, request, check_in)
            reply = cloudpickle.dumps(answer)
        except Exception as error:  # something could not be pickled or unpickled
            reply = cloudpickle.dumps(Failure(describe(error)))
        if not gc.isenabled():
            gc.freeze()  # or each full collection would walk through the libraries again
            gc.enable()
        for stream in filter(None, [sys.stdout, sys.stderr]):
            stream.flush()  # this process will be killed, not asked to end
        connection.send_bytes(reply)
        answer = reply = b""  # a fitted model may be large


def _end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if sys.platform == "linux":
        # The kernel can end a fit that holds the GIL, where the watchdog would never get a turn.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=watch, daemon=True).start()
