"""The process of a user's command: reading its output as it comes, and stopping it."""

import errno
import math
import os
import re
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress

import psutil

from tuner.errors import TunerError, printable
from tuner.evaluation.workers import POLL_SECONDS, is_abandoned, out_of_time

OUTPUT_KEPT = 8192
"""Bytes from the end of a trial's output. Escaped, they still fit in its notes."""
_LONGEST_LINE = 2**16
_LONGEST_ERROR = 300
_GRACE_SECONDS = 3.0
"""Between asking a command to end and killing it."""
_GUARD = 'read _; kill -s KILL -- "-$0"'
"""Its input ends if this process is killed, and it then ends the command's process group."""
_COLOUR = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


class CommandProcess:
    """No shell reads its arguments. Close it, to stop whatever is left of it."""

    def __init__(self, arguments: list[str], environment: Mapping[str, str]) -> None:
        self._tail = self._errors = self._line = b""
        with ExitStack() as theirs, ExitStack() as ours:
            # Most languages hold back what they print to a pipe, but not to a terminal.
            (self._stdout, stdout), (self._stderr, stderr) = os.openpty(), os.pipe()
            self._selector = ours.enter_context(selectors.DefaultSelector())
            for reading, writing in [(self._stdout, stdout), (self._stderr, stderr)]:
                ours.callback(os.close, reading)
                theirs.callback(os.close, writing)
                self._selector.register(reading, selectors.EVENT_READ)
            self._process = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                env={**environment, "TERM": "dumb"},
                start_new_session=True,
            )
            guard = subprocess.Popen(
                ["sh", "-c", _GUARD, str(self._process.pid)],
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            ours.enter_context(guard)
            ours.callback(guard.kill)
            self._streams = ours.pop_all()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    @property
    def tail(self) -> str:
        """Of both its streams."""
        return printable(
            "\n".join(map(_shown, self._tail.strip().split(b"\n"))).replace("\t", "  ")
        )

    @property
    def last_error(self) -> str:
        return printable(_shown(self._errors.strip().rpartition(b"\n")[2]))[-_LONGEST_ERROR:]

    def lines(self, timeout: float | None) -> Iterator[str]:
        """Those of its standard output, until it has ended."""
        deadline = time.monotonic() + (timeout or math.inf)
        while self.exit_code is None:
            if is_abandoned():
                raise TunerError("It was no longer wanted.")
            if timeout and time.monotonic() > deadline:
                raise TunerError(out_of_time(timeout))
            if self._selector.get_map():
                yield from self._read(POLL_SECONDS)
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(POLL_SECONDS)
        # A child that it has left behind may keep the streams open, so this wait has an end.
        deadline, rest = time.monotonic() + POLL_SECONDS, []
        while self._selector.get_map() and time.monotonic() < deadline:
            rest += self._read(POLL_SECONDS)
        yield from [*rest, _shown(self._line)]

    def close(self) -> None:
        """With its children: those in its process group, and those that have left the group."""
        children: list[psutil.Process] = []
        if self.exit_code is None:
            with suppress(psutil.Error):
                children = psutil.Process(self._process.pid).children(recursive=True)
        with self._streams:
            for ending in (signal.SIGTERM, signal.SIGKILL):
                with suppress(OSError):
                    os.killpg(self._process.pid, ending)
                for child in children:
                    with suppress(psutil.Error):
                        child.send_signal(ending)
                deadline = time.monotonic() + _GRACE_SECONDS
                while self.exit_code is None or any(map(_runs, children)):
                    if time.monotonic() > deadline:
                        break
                    self._read(0.01)  # or it might wait for room to write its last words

    def _read(self, seconds: float) -> list[str]:
        lines: list[bytes] = []
        for stream in [key.fd for key, _ in self._selector.select(seconds)]:
            if not (data := _read_some(stream)):
                self._selector.unregister(stream)
            self._tail = (self._tail + data)[-OUTPUT_KEPT:]
            if stream == self._stderr:
                self._errors = (self._errors + data)[-OUTPUT_KEPT:]
            else:
                *lines, rest = (self._line + data).split(b"\n")
                self._line = rest[-_LONGEST_LINE:]
        return list(map(_shown, lines))


def _shown(line: bytes) -> str:
    """As a terminal would leave it: without colours, and without what a progress bar overwrote."""
    return _COLOUR.sub("", line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace"))


def _read_some(stream: int) -> bytes:
    try:
        return os.read(stream, _LONGEST_LINE)
    except OSError as error:
        if error.errno != errno.EIO:  # which is how a terminal ends
            raise
        return b""


def _runs(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
