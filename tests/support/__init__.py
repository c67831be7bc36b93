"""Helpers for the tests: real databases, real processes and small tables."""

import os
import random
import secrets
import time
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "examples" / "penguins.csv"


def missing(program):
    """CI installs all that the tests need, so there nothing may be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed.")


def seed_the_unseeded():
    """Make the runs that are given no seed draw the same seeds every time."""
    secrets.randbelow = random.Random(0).randrange
    np.random.seed(0)  # noqa: NPY002 (for estimators whose `random_state` is None)


def wait_for(condition, seconds=90):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.perf_counter() + seconds  # which the `clock` fixture does not move
    while True:
        began = time.thread_time()
        if value := condition():
            return value
        assert time.perf_counter() < deadline, "the condition never came true"
        # A costly condition is asked less often, or it would slow down what it waits for.
        time.sleep(min(0.02 + 3 * (time.thread_time() - began), 0.5))


def drive(study, objective):
    while (trial := study.ask()) is not None:
        study.tell(trial, objective(**trial.params))
    return study


def repeatable(trials):
    """Trials in their JSON form, without what the clock decides."""
    timed = ("seconds", "elapsed", "cursor")
    return [{key: value for key, value in trial.items() if key not in timed} for trial in trials]
