"""A user's command as a training: a process for each trial, whose output is read as it comes."""

import codecs
import errno
import json
import math
import os
import selectors
import shutil
import subprocess
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from queue import SimpleQueue

from tuner.engine.objectives import Objectives
from tuner.engine.space import Space
from tuner.engine.trial import Trial
from tuner.engine.values import plain
from tuner.errors import InputError, TunerError
from tuner.study.command.arguments import Template
from tuner.study.command.output import ArgumentMask, OutputTail
from tuner.study.command.scores import ScoreReader
from tuner.workers.calls import POLL_SECONDS, is_abandoned, out_of_time
from tuner.workers.process_tree import ProcessTree, marked, new_mark
from tuner.workers.worker_process import cause_of_exit, share_of_the_cores

Scores = dict[str, float]

_SPARE_LINES = 3
"""Beside its steps, a program may print a score before it trains, and its result. Only more than
this many further lines show that it trains on past its last step."""

_BYTES_IN_A_READ = 2**16
_GRACE_SECONDS = 3.0
"""The time between asking a command to end and killing it."""


class Command:
    """Runs a user's command once for each trial. Threads may share an instance.

    The arguments are checked when it is made, so that no study is stored for a bad command.
    """

    def __init__(
        self, arguments: Sequence[str], space: Space, workers: int, timeout: float | None
    ) -> None:
        if os.name != "posix":
            raise InputError("Commands need Linux or macOS. On Windows, use WSL.")
        self.template, self._timeout = Template(arguments, space), timeout
        program = self.template.filled(space.params([0.5] * len(space)))[0]
        if not shutil.which(program):
            raise InputError(
                f"Cannot run {program!r}: there is no executable of that name. Give the program "
                "and each argument as a word of its own, as in: -- python train.py"
            )
        self._environment = os.environ | share_of_the_cores(workers)
        self._units: dict[str, str] = {}
        self.was_cut_short = False
        """Whether it has been stopped for printing too many steps."""
        self._free_workers: SimpleQueue[int] = SimpleQueue()
        for worker in range(workers):
            self._free_workers.put(worker)

    def scores(
        self, objectives: Objectives, max_steps: int | None, trial: Trial
    ) -> Generator[Scores, None, Scores]:
        """Yield each step's scores, and return the result. Closing this stops the command."""
        hide = ArgumentMask(self.template.fixed_texts, objectives.names).hide
        reader, tail, steps = ScoreReader(objectives.names, hide, self._units), OutputTail(hide), 0
        with ExitStack() as stack:
            worker = self._free_workers.get()
            stack.callback(self._free_workers.put, worker)
            variables = {
                "TUNER_TRIAL": str(trial.number),
                "TUNER_WORKER": str(worker),
                "TUNER_PARAMS": json.dumps(plain(trial.params)),
            }
            arguments = self.template.filled(trial.params)
            process = CommandProcess(arguments, self._environment | variables, tail)
            stack.callback(lambda: trial.notes.update(output=tail.text))
            stack.enter_context(closing(process))
            for scores in chain.from_iterable(map(reader.steps_in, process.output(self._timeout))):
                steps += 1
                beyond = steps - (max_steps or math.inf)
                self.was_cut_short |= beyond > _SPARE_LINES
                if not 0 < beyond <= _SPARE_LINES:
                    yield scores
        if process.exit_code:
            said = tail.last_error and f" It said: {tail.last_error}"
            raise TunerError(f"The command ended with {cause_of_exit(process.exit_code)}.{said}")
        return reader.result(tail.text)


class CommandProcess:
    """A running command. No shell reads its arguments. Close it, to stop whatever is left of it."""

    def __init__(
        self, arguments: list[str], environment: Mapping[str, str], tail: OutputTail
    ) -> None:
        self._tail, self._began = tail, time.monotonic()
        with ExitStack() as theirs, ExitStack() as ours:
            # Most languages hold back what they print to a pipe, but not to a terminal.
            (self._stdout, stdout), (self._stderr, stderr) = os.openpty(), os.pipe()
            self._selector = ours.enter_context(selectors.DefaultSelector())
            for reading, writing in [(self._stdout, stdout), (self._stderr, stderr)]:
                ours.callback(os.close, reading)
                theirs.callback(os.close, writing)
                decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
                self._selector.register(reading, selectors.EVENT_READ, decoder)
            self._tree = ProcessTree(mark := new_mark())
            with marked(new_mark()):  # or it might inherit that of another thread's command
                self._tree.guard()
            try:
                with marked(mark):
                    process = _start(arguments, {**environment, "TERM": "dumb"}, stdout, stderr)
            except BaseException:
                self._tree.end()
                raise
            self._process = process
            self._tree.adopt(process.pid)
            ours.callback(process.poll)
            # Reading goes on, or the command might wait for room to write its last words.
            ours.callback(self._tree.end, _GRACE_SECONDS, self._read)
            self._cleanup = ours.pop_all()

    @property
    def exit_code(self) -> int | None:
        return self._process.poll()

    def output(self, timeout: float | None) -> Iterator[str]:
        """Yield its standard output in pieces until it has ended, and then a final newline."""
        deadline = self._began + (timeout or math.inf)
        while self.exit_code is None:
            if is_abandoned():
                raise TunerError("It was no longer wanted.")
            if timeout and time.monotonic() > deadline:
                raise TunerError(out_of_time(timeout))
            if self._selector.get_map():
                yield self._read(POLL_SECONDS)
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(POLL_SECONDS)
        # A child such as `tee` may still pass on the last lines, but another may never end.
        rest = self._read_for(POLL_SECONDS)
        if self._selector.get_map():
            self._tree.end(_GRACE_SECONDS, lambda seconds: rest.append(self._read(seconds)))
            rest += self._read_for(_GRACE_SECONDS)
        yield from [*rest, "\n"]

    def close(self) -> None:
        self._cleanup.close()

    def _read_for(self, seconds: float) -> list[str]:
        """Read until the streams end, or for at most this many seconds."""
        deadline, pieces = time.monotonic() + seconds, []
        while self._selector.get_map() and time.monotonic() < deadline:
            pieces.append(self._read(POLL_SECONDS))
        return pieces

    def _read(self, seconds: float) -> str:
        """Wait at most `seconds` for output, and return what came on the standard output."""
        printed = ""
        for stream, _ in self._selector.select(seconds):
            if not (data := _read_some(stream.fd)):
                self._selector.unregister(stream.fd)
            text = stream.data.decode(data, final=not data)
            self._tail.add(text, is_error=stream.fd == self._stderr)
            printed += text if stream.fd == self._stdout else ""
        return printed


def _start(
    arguments: list[str], environment: Mapping[str, str], stdout: int, stderr: int
) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            env=environment,
            start_new_session=True,
        )
    except OSError as error:  # its own message holds the program's whole path
        raise TunerError(f"The command could not be started: {error.strerror}.") from None


def _read_some(stream: int) -> bytes:
    try:
        return os.read(stream, _BYTES_IN_A_READ)
    except OSError as error:
        if error.errno != errno.EIO:  # which is how a terminal ends
            raise
        return b""
