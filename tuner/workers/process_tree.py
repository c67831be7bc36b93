"""Ending every process that a trial has started, also those that have left its family.

A child escapes its process group with `setsid`, and its parent's list of children once that parent
has ended. But it always inherits its resource limits. So on Linux, a tree is marked with a number
of its own in the limit on file locks, which the kernel has not enforced since version 2.4.25.

This file also runs as a script, which ends a tree whose owner was killed. It therefore imports
nothing from the package.
"""

import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

if sys.platform == "linux":
    import resource

_RLIMIT_LOCKS = 10
_KILL_SECONDS = 3.0
"""The longest wait for killed processes, which may be stuck in a device or a network disk."""
_GUARD = "trap '' TERM; read pid; read _; exec \"$@\" $pid"
"""A shell script that reads a process's id, and then waits cheaply for its owner to die."""
_marking = threading.Lock()


class ProcessTree:
    """A process with all its descendants, which inherit a `mark` from `marked` or `set_mark`."""

    def __init__(self, mark: int, pid: int | None = None) -> None:
        self._mark = mark
        self._pid: int | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._known: set[psutil.Process] = set()
        if pid is not None:
            self.adopt(pid)

    def adopt(self, pid: int) -> None:
        """Name the tree's first process, once it has started."""
        self._pid = pid
        with suppress(psutil.Error):
            self._known.add(psutil.Process(pid))
        if self._guard and self._guard.stdin:
            with suppress(OSError):
                os.write(self._guard.stdin.fileno(), b"%d\n" % pid)

    def guard(self) -> None:
        """Have the tree killed even if this process is killed first.

        Call it before the first process starts, or a kill in between would leave that running.
        """
        if os.name == "posix":
            script = [sys.executable, "-P", __file__, str(self._mark)]
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, "guard", *script],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            if self._pid is not None:
                self.adopt(self._pid)

    def members(self) -> set[psutil.Process]:
        """Find those of its processes that are still running."""
        found = set(filter(_is_running, self._known))
        for process in [process for process in found if process.pid == self._pid]:
            with suppress(psutil.Error):
                found.update(process.children(recursive=True))
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if pid != os.getpid() and self._is_member(pid):
                    found.add(psutil.Process(pid))
        self._known = set(filter(_is_running, found))
        return set(self._known)

    def end(self, grace_seconds: float = 0, wait: Callable[[float], object] = time.sleep) -> None:
        """Ask its processes to end, and kill those that are left after `grace_seconds`."""
        left = self.members()
        if grace_seconds and left:
            _send(signal.SIGTERM, left)
            deadline = time.monotonic() + grace_seconds
            while any(map(_is_running, left)) and time.monotonic() < deadline:
                wait(0.01)
            left = self.members()
        deadline = time.monotonic() + _KILL_SECONDS
        while left and time.monotonic() < deadline:  # one may have forked in the meantime
            _send(getattr(signal, "SIGKILL", signal.SIGTERM), left)
            wait(0.002)
            left = self.members()
        if guard := self._guard:
            self._guard = None
            with guard:
                guard.kill()

    def _is_member(self, pid: int) -> bool:
        if os.name == "posix" and os.getsid(pid) == self._pid:
            return True
        return sys.platform == "linux" and resource.prlimit(pid, _RLIMIT_LOCKS)[0] == self._mark


def new_mark() -> int:
    return 2**61 + secrets.randbits(61)


@contextmanager
def marked(mark: int) -> Iterator[None]:
    """Give the mark to the processes that are started within the block."""
    with _marking:
        before = set_mark(mark)
        try:
            yield
        finally:
            set_mark(before)


def set_mark(mark: int) -> int:
    """Mark this process and its future children, where that is possible. Return the old mark."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            before, most = resource.getrlimit(_RLIMIT_LOCKS)
            resource.setrlimit(_RLIMIT_LOCKS, (mark, most))
            return before
    return mark


def _send(ending: int, processes: set[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(ending)


def _is_running(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


if __name__ == "__main__":
    ProcessTree(*map(int, sys.argv[1:])).end()
