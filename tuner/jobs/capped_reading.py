"""Reading an uploaded file in a separate process, with a cap on its memory and its time.

A small file can stand for a huge table, and only reading it shows how huge. So the service reads it
where running out of memory or time harms nothing else. The process then waits for the next file.
"""

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from queue import Empty, Full, LifoQueue
from typing import Literal, TypeVar, cast

import psutil

from tuner.errors import InputError, TunerError
from tuner.jobs.limits import Limits, PastLimitError
from tuner.tables import reading
from tuner.tables.reading.grid import Source

Result = TypeVar("Result")

_MB = 2**20
_SMALL_TEXT_BYTES, _SMALL_TEXT_CELLS = _MB, 1_000_000
"""A text file within both of these is read in the server, since it cannot take much."""
_BASE_MB, _MB_PER_CORE = 256, 32  # the stacks of threads count as memory
_COPIES = 4
"""Reading holds a table several times: as a file, as text, as typed columns and sorted."""
_CPU_SECONDS_PER_MB = 30
_MOST_IDLE_PROCESSES, _MOST_IDLE_MB = 4, 300
_WATCH_SECONDS = 0.05


@dataclass(frozen=True)
class _Caps:
    """The memory and the time that reading one file may take."""

    memory: int
    """The bytes that it may take beyond what the idle process has."""
    cpu_seconds: int
    """The processor time for splitting the file into cells, which is short for a small file."""
    seconds: int
    """The time by the clock for all of the reading."""

    @classmethod
    def for_file(cls, size: int, limits: Limits) -> "_Caps":
        base = (_BASE_MB + _MB_PER_CORE * (os.cpu_count() or 1)) * _MB
        cpu_seconds = limits.unpack_seconds + _CPU_SECONDS_PER_MB * size // _MB
        memory = base + _COPIES * (limits.unpacked_mb * _MB + size)
        return cls(memory, cpu_seconds, limits.read_seconds)

    def out_of_memory(self) -> str:
        return (
            "Past the limit on memory: reading the file takes more than "
            f"{self.memory // _MB:,} MB (TUNER_MAX_UNPACKED_MB)."
        )

    def out_of_time(self) -> str:
        return (
            f"Past the limit on time: reading the file takes more than {self.seconds:,} s "
            "(TUNER_MAX_READ_SECONDS)."
        )

    def out_of_cpu_time(self) -> str:
        return (
            f"Unpacking the file takes more than {self.cpu_seconds:,} s of work, which is too much "
            "for a file of its size (TUNER_MAX_UNPACK_SECONDS). Save it as CSV."
        )


def read_capped(read: Callable[[Source], Result], source: Source, limits: Limits) -> Result:
    """Return `read(source)`, or raise an `InputError` if the file is past one of the limits.

    The function and its result must be picklable.
    """
    if len(source.content) <= _SMALL_TEXT_BYTES and reading.is_plain_text(source):
        few_cells = limits.model_copy(update={"cells": min(limits.cells, _SMALL_TEXT_CELLS)})
        with suppress(PastLimitError):
            return read(replace(source, limits=few_cells))
    reader, caps = _take_reader(), _Caps.for_file(len(source.content), limits)
    try:
        answer = reader.answer(read, replace(source, limits=limits), caps)
    except BaseException:
        reader.end()
        raise
    _put_back(reader)
    if isinstance(answer, Exception):
        raise answer
    return cast(Result, answer)


class _Reader:
    """The server's handle on a process that runs `_serve`."""

    def __init__(self) -> None:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
            # Arrow's own allocator reserves a gigabyte at a time, which the cap would count.
            "ARROW_DEFAULT_MEMORY_POOL": "system",
        }
        self.process = psutil.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C is for the server, whose end closes the pipe
        )
        self.refusal: str | None = None
        """Why the server ended the process, if it did."""

    def answer(self, read: Callable[[Source], object], source: Source, caps: _Caps) -> object:
        """Return the result or the error of the reading. Raise if the process did not live."""
        is_done = threading.Event()
        watch = threading.Thread(target=self._watch, args=(caps, is_done), daemon=True)
        watch.start()
        try:
            pickle.dump((read, source, caps), self.process.stdin, pickle.HIGHEST_PROTOCOL)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            code = self.process.wait()
            raise self._why_ended(code, caps) from None
        finally:
            is_done.set()
            watch.join()

    def _watch(self, caps: _Caps, is_done: threading.Event) -> None:
        """Keep the clock, and watch the memory on systems whose kernel does not cap it."""
        deadline, most = time.monotonic() + caps.seconds, caps.memory + _MOST_IDLE_MB * _MB
        while not (self.refusal or is_done.wait(_WATCH_SECONDS)):
            if time.monotonic() > deadline:
                self.refusal = caps.out_of_time()
            elif self.memory() > most:
                self.refusal = caps.out_of_memory()
        if self.refusal:
            with suppress(psutil.Error):
                self.process.kill()

    def _why_ended(self, code: int | None, caps: _Caps) -> Exception:
        if self.refusal:
            return PastLimitError(self.refusal)
        if sys.platform == "linux" and code == -signal.SIGXCPU:
            return PastLimitError(caps.out_of_cpu_time())
        if code == 1:  # Python's code for an uncaught error, which is in the server's log
            return RuntimeError("The process that reads uploads failed.")
        # Libraries in C and C++ abort or crash when they are refused memory.
        return PastLimitError(caps.out_of_memory())

    def is_alive(self) -> bool:
        """A killed process is a zombie before its last thread ends, which `poll` waits for."""
        with suppress(psutil.Error):
            return self.process.poll() is None and self.process.status() != psutil.STATUS_ZOMBIE
        return False

    def memory(self) -> int:
        with suppress(psutil.Error):
            return int(self.process.memory_info().rss)
        return 0

    def end(self) -> None:
        with suppress(psutil.Error):
            self.process.kill()
        with suppress(OSError), self.process:  # which closes the pipes, and waits
            pass


_idle = LifoQueue[_Reader](_MOST_IDLE_PROCESSES)
if hasattr(os, "register_at_fork"):  # a child must not talk to its parent's readers
    os.register_at_fork(after_in_child=lambda: LifoQueue.__init__(_idle, _MOST_IDLE_PROCESSES))


def _take_reader() -> _Reader:
    with suppress(Empty):
        while not (reader := _idle.get_nowait()).is_alive():
            reader.end()
        return reader
    return _Reader()


def _put_back(reader: _Reader) -> None:
    """Keep the process for the next file, unless it holds on to much memory or enough are idle."""
    with suppress(Full):
        if not reader.refusal and reader.memory() <= _MOST_IDLE_MB * _MB:
            return _idle.put_nowait(reader)
    return reader.end()


def _serve() -> None:
    """Answer the requests on the standard input, until the server closes it."""
    with open(os.dup(1), "wb") as answers, suppress(EOFError, BrokenPipeError):
        os.dup2(2, 1)  # whatever a library prints must not get among the answers
        while True:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()


def _answer(read: Callable[[Source], object], source: Source, caps: _Caps) -> object:
    try:
        with _capped("RLIMIT_DATA", caps.memory):
            # Once the cells are unpacked and within the limits, they may take the time they need.
            with _capped("RLIMIT_CPU", caps.cpu_seconds):
                source = replace(source, grid=reading.split(source))
            return read(source)
    except MemoryError:
        return PastLimitError(caps.out_of_memory())
    except TunerError as error:
        return InputError(str(error))
    except Exception:
        return RuntimeError(f"Reading an upload failed:\n{traceback.format_exc()}")


@contextmanager
def _capped(kind: Literal["RLIMIT_DATA", "RLIMIT_CPU"], room: int) -> Iterator[None]:
    """Have Linux allow this process `room` more bytes of memory or seconds of processor time."""
    if sys.platform != "linux":
        yield
        return
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a dump would hold the user's rows
    used = psutil.Process().memory_info().data if kind == "RLIMIT_DATA" else time.process_time()
    limit, most = getattr(resource, kind), math.ceil(used + room)
    soft, hard = resource.getrlimit(limit)
    resource.setrlimit(limit, (most if soft == resource.RLIM_INFINITY else min(most, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(limit, (soft, hard))
