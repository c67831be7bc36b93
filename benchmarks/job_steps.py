"""Where the seconds of one job go. It runs `tuner tune` with the arguments that it gets."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from functools import partial
from unittest import mock

import psutil

import tuner.tuning.preload  # noqa: F401
from benchmarks import harness
from tuner.cli.main import main as command
from tuner.tuning import job
from tuner.tuning.out_of_fold import OutOfFoldPredictions

_STEPS = "search", "search_outer_folds", "run_fits", "assemble", "evaluate"


def main() -> None:
    process, now = psutil.Process(), time.monotonic()
    began = now - sum(process.cpu_times()[:2])  # it has only imported so far, on one core
    seconds, trials = defaultdict(float, imports=now - began), []

    def timed(name: str, step: Callable[..., object], *arguments: object) -> object:
        start = time.monotonic()
        seconds.setdefault("reading and checks", start - now)
        result = step(*arguments)
        seconds[name] += time.monotonic() - start
        if isinstance(result, OutOfFoldPredictions):
            trials.extend(result.trials)
        return result

    with ExitStack() as stack, redirect_stdout(sys.stderr), suppress(SystemExit):
        for name in _STEPS:
            stack.enter_context(
                mock.patch.object(job, name, partial(timed, name, getattr(job, name)))
            )
        sys.argv[1:1] = ["tune"]
        command()
    seconds["saving"] = time.monotonic() - began - sum(seconds.values())
    fitting = sum(trial.seconds or 0 for trial in trials)
    cells = [f"{each:.1f}" for each in (*seconds.values(), fitting)]
    harness.print_table([*seconds, "in trials, all workers", "trials"], [[*cells, len(trials)]])


if __name__ == "__main__":
    main()
