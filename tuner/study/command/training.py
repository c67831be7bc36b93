"""A user's command as a training, with a process for each trial."""

import json
import math
import os
import shutil
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from queue import SimpleQueue

from tuner.engine.objectives import Objectives
from tuner.engine.space import Space
from tuner.engine.trial import Trial
from tuner.engine.values import plain
from tuner.errors import InputError, TunerError
from tuner.study.command.arguments import Template
from tuner.study.command.output import ArgumentMask, OutputTail
from tuner.study.command.process import CommandProcess
from tuner.study.command.scores import ScoreReader
from tuner.workers.worker_process import cause_of_exit, share_of_the_cores

Scores = dict[str, float]

_SPARE_LINES = 3
"""Beside its steps, a program may print a score before it trains, and its result. Only more than
this many further lines show that it trains on past its last step."""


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
