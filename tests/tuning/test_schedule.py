import math
import time

import pytest

from tuner.tuning.schedule import Planned, run_by, wall_seconds
from tuner.workers.calls import InProcess, call


def limits(monkeypatch, seconds_left, optional=(), **durations):
    """What each call is allowed on one worker, if each takes what it is allowed or needs."""
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def take(work, needed, allowed):
        now[0] += min(needed, allowed)
        return allowed

    planned = {
        key: Planned(
            needed, lambda allowed, needed=needed: call(take, needed, allowed), key in optional
        )
        for key, needed in durations.items()
    }
    return run_by(seconds_left, planned, InProcess(None), lambda: None)


def test_the_longest_goes_first_and_leaves_the_others_their_time(monkeypatch):
    assert list(limits(monkeypatch, 20, a=2, b=10).items()) == [("b", 18), ("a", 10)]


def test_when_time_is_short_each_loses_the_same_share(monkeypatch):
    assert limits(monkeypatch, 6, a=2, b=10) == pytest.approx({"a": 1, "b": 5})


@pytest.mark.parametrize(("seconds", "made"), [(5, "a"), (9, "ac"), (math.inf, "abc")])
def test_optional_calls_fill_the_time_that_is_left(monkeypatch, seconds, made):
    assert "".join(limits(monkeypatch, seconds, "bc", a=4, b=8, c=2)) == made


def test_wall_time_is_that_of_the_busiest_worker():
    assert [wall_seconds([1, 5, 2, 2], size) for size in (1, 2, 8)] == [10, 5, 5]
