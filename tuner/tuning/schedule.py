"""Running calls of about known lengths on a few workers, so that all end by a deadline."""

import math
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass

from tuner.evaluation.workers import POLL_SECONDS, Call, Workers

_LEAST_SHARE = 0.5
"""However late it starts, a call gets this much of the time that was planned for it."""
_OPTIONAL_SLACK = 1.2


@dataclass(frozen=True)
class Planned:
    seconds: float
    call: Callable[[float], Call[object]]
    """From the seconds that it may take."""
    is_optional: bool = False
    """It is made after the others, and only if the time allows."""


def wall_seconds(durations: Iterable[float], size: int) -> float:
    """On so many workers."""
    return max(map(sum, _dealt(durations, size)))


def run_by(
    deadline: float,
    planned: Mapping[Hashable, Planned],
    workers: Workers,
    size: int,
    on_tick: Callable[[], object],
) -> dict[Hashable, object]:
    """The longest first. If they cannot all be whole, each is cut short by about the same share."""
    needed = sorted(
        (key for key in planned if not planned[key].is_optional), key=lambda k: -planned[k].seconds
    )
    queues = _dealt([planned[key].seconds for key in needed], size)
    share = min(1, max(0, deadline - time.monotonic()) / (max(map(sum, queues)) or math.inf))
    pairs = [(each, sum(queue[i + 1 :])) for queue in queues for i, each in enumerate(queue)]
    behind = {key: pair[1] for key, pair in zip(needed, sorted(pairs, reverse=True), strict=True)}
    waiting = needed + [key for key in planned if planned[key].is_optional]
    results: dict[Hashable, object] = {}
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


def _dealt(durations: Iterable[float], size: int) -> list[list[float]]:
    """Each, from the longest, goes to the worker that has least."""
    queues: list[list[float]] = [[] for _ in range(size)]
    for duration in sorted(durations, reverse=True):
        min(queues, key=sum).append(duration)
    return queues
