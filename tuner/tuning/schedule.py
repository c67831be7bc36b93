"""Running calls of about known lengths on a few workers, so that all end by a deadline."""

import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from tuner.workers.calls import POLL_SECONDS, Call, Workers

Key = TypeVar("Key", bound=Hashable)

_LEAST_SHARE = 0.5
"""However late it starts, a call gets this much of the time that was planned for it."""
_OPTIONAL_SLACK = 1.2


@dataclass(frozen=True)
class Planned:
    """A call that is expected to take so many seconds."""

    seconds: float
    call: Callable[[float], Call[object]]
    """It makes the call from the seconds that the call may take."""
    is_optional: bool = False
    """An optional call is made after the others, and only if the time allows."""


def wall_seconds(durations: Iterable[float], size: int) -> float:
    """Return how long calls of these durations take on `size` workers."""
    seconds = dict(enumerate(durations))
    return max(sum(seconds[key] for key in queue) for queue in _dealt(seconds, size))


def run_by(
    deadline: float,
    planned: Mapping[Key, Planned],
    workers: Workers,
    on_tick: Callable[[], object],
) -> dict[Key, object]:
    """Run the calls, the longest first. If time is short, each loses about the same share."""
    needed = {key: each.seconds for key, each in planned.items() if not each.is_optional}
    whole = wall_seconds(needed.values(), workers.size)
    share = min(1, max(0, deadline - time.monotonic()) / whole) if whole else 1
    behind = {
        key: sum(needed[later] for later in queue[place + 1 :])
        for queue in _dealt(needed, workers.size)
        for place, key in enumerate(queue)
    }
    waiting = _longest_first(needed) + [key for key in planned if key not in needed]
    results: dict[Key, object] = {}
    started = 0
    while waiting or len(results) < started:
        on_tick()
        while waiting and workers.idle > 0:
            each, left = planned[key := waiting.pop(0)], deadline - time.monotonic()
            if not each.is_optional:
                left = max(left - share * behind[key], _LEAST_SHARE * share * each.seconds)
            elif _OPTIONAL_SLACK * each.seconds > left:
                continue
            workers.start(key, each.call(max(0, left)))
            started += 1
        results.update(workers.collect(POLL_SECONDS))
    return results


def _longest_first(seconds: Mapping[Key, float]) -> list[Key]:
    return sorted(seconds, key=lambda key: -seconds[key])


def _dealt(seconds: Mapping[Key, float], size: int) -> list[list[Key]]:
    """Give each call, the longest first, to the worker that has least to do so far."""
    queues: list[list[Key]] = [[] for _ in range(size)]
    loads = [0.0] * size
    for key in _longest_first(seconds):
        worker = loads.index(min(loads))
        queues[worker].append(key)
        loads[worker] += seconds[key]
    return queues
