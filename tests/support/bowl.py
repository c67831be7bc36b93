"""A stand-in for fits, with faults on demand, which a new worker process imports quickly."""

import ctypes
import os
import signal
import time

import numpy as np
from threadpoolctl import threadpool_info

from tuner.engine.trial import Measurement
from tuner.workers.calls import is_abandoned


class Bowl:
    """Noisy folds around a smooth optimum. The parameter `fault` strikes in the third fold."""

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
