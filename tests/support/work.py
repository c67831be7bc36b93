"""Stand-ins for fits, with faults on demand."""

import ctypes
import os
import random
import signal
import time

import numpy as np
from threadpoolctl import threadpool_info

from tuner.engine.plan import WINDOW
from tuner.engine.trial import Measurement
from tuner.study import loop
from tuner.study.folds import MeanOverFolds
from tuner.study.planning import make_plan
from tuner.study.state import StudyState
from tuner.workers.calls import InProcess, is_abandoned


def loop_plan(space, **options):
    return make_plan(space, seed=0, window=WINDOW, **options)


def run(workers, study, on_trial=lambda trial: None, **options):
    """On workers that hold a `Bowl`. `study` may be just its plan."""
    study = study if isinstance(study, StudyState) else StudyState(study)
    with workers:
        loop.run(study, Bowl(), workers, hooks=loop.Hooks(on_trial), **options)
    return study


class Bowl(MeanOverFolds):
    """Noisy folds around a smooth optimum. The parameter `fault` strikes in the third fold."""

    n_steps = 5

    def measure(self, params, fold):
        if fold == 2 and params.get("fault"):
            return getattr(self, params["fault"])()
        x = params.get("x", 0)
        return Measurement(fold - (x - 0.3) ** 2 + 0.01 * np.sin(1000 * x * (fold + 1)), 0.0)

    def raises(self):
        raise ValueError("no such luck")

    def nan(self):
        return Measurement(float("nan"), 0.0)

    def hangs(self):
        ctypes.PyDLL(None).sleep(600)  # without letting go of the GIL

    def works_until_abandoned(self):
        while not is_abandoned():
            time.sleep(0.01)

    def segfaults(self):
        ctypes.string_at(0)

    def is_killed(self):
        os.kill(os.getpid(), signal.SIGKILL)  # as the kernel does when memory runs out

    def allocates_too_much(self):
        return np.ones(2**50)

    def grows(self):
        self.ballast = np.ones(2**26)
        time.sleep(600)

    def threads(self):
        import sklearn.ensemble  # noqa: F401

        return os.getpid(), {pool["user_api"]: pool["num_threads"] for pool in threadpool_info()}


class Shuffled(InProcess):
    """Any number of workers, finishing in any order."""

    def __init__(self, work, size, seed):
        super().__init__(work)
        self._size, self._rng, self.started = size, random.Random(seed), 0

    @property
    def size(self):
        return self._size

    def start(self, key, call):
        self.started += 1
        super().start(key, call)

    def collect(self, seconds):
        key = self._rng.choice(list(self._calls))
        later = self._calls
        self._calls = {key: later.pop(key)}
        results, self._calls = super().collect(seconds), later
        return results
