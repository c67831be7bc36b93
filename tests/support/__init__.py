"""Helpers for the tests: real databases, real processes and small tables."""

import os
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "examples" / "penguins.csv"


def missing(program):
    """CI installs all that the tests need, so there nothing may be skipped."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed.")


def wait_for(condition, seconds=90):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return value


def drive(study, objective):
    while (trial := study.ask()) is not None:
        study.tell(trial, objective(**trial.params))
    return study


def repeatable(trials):
    """Trials in their JSON form, without what the clock decides."""
    timed = ("seconds", "elapsed", "cursor")
    return [{key: value for key, value in trial.items() if key not in timed} for trial in trials]
