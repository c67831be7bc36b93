"""The `Workers` interface, which runs calls, and its simplest form, which runs them in place."""

import pickle
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import cloudpickle

from tuner.errors import describe

POLL_SECONDS = 0.2
"""The longest wait for a result, so that a cancel or a time limit is noticed soon."""

Work = TypeVar("Work")
Arguments = ParamSpec("Arguments")
Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")
Returns = TypeVar("Returns", covariant=True)


@dataclass(frozen=True)
class Call(Generic[Returns]):
    """A function to run on the work object that every worker holds."""

    function: Callable[..., Returns]
    arguments: tuple[object, ...]
    timeout: float | None = None


def call(
    function: Callable[Concatenate[Work, Arguments], Result],
    *arguments: Arguments.args,
    **_: Arguments.kwargs,
) -> Call[Result]:
    """Return a `Call` of `function`, which gets the work object before these arguments."""
    return Call(function, arguments)


@dataclass(frozen=True)
class Failure:
    """A call that raised, timed out or took its worker down."""

    reason: str
    exception: Exception | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # Not every exception survives pickling, and one that does not must not break the worker.
        try:
            exception = pickle.loads(cloudpickle.dumps(self.exception))
        except Exception:
            exception = None
        if exception is not None and self.exception and self.exception.__traceback__:
            trace = "".join(traceback.format_tb(self.exception.__traceback__))
            exception.add_note(f"In a worker:\n{trace}")
        return Failure, (self.reason, exception)


abandonment: ContextVar[Callable[[], bool]] = ContextVar("abandonment", default=lambda: False)
"""The function by which `is_abandoned` finds out. Each worker process or thread sets it."""


def is_abandoned() -> bool:
    """Inside a call, return whether its result is no longer wanted, so that it may end early."""
    return abandonment.get()()


_listener: ContextVar[Callable[[object], bool]] = ContextVar("listener")


def check_in(message: object) -> bool:
    """Inside a call, send a message to `Workers.on_check_in`, and return whether to go on."""
    return _listener.get()(message)


def attempt(
    work: object, call: Call[Result], listener: Callable[[object], bool]
) -> Result | Failure:
    """Run a call on the work object, and return its result, or a `Failure` if it raises."""
    before = _listener.set(listener)
    try:
        return call.function(work, *call.arguments)
    except Exception as error:
        return Failure(describe(error), error)
    finally:
        _listener.reset(before)


def out_of_time(seconds: float) -> str:
    """Return the message for a call that was stopped at its time limit."""
    return f"It was stopped at its time limit of {seconds:g} s."


Finished = list[tuple[Any, Any]]
"""The keys of finished calls with their results, whose types only the caller knows."""


class Workers(ABC):
    """Runs calls on one work object. Leaving the `with` block stops whatever still runs."""

    on_check_in: Callable[[Any, Any], bool] = staticmethod(lambda key, message: True)
    """Called with a call's key and its `check_in` message. It returns whether to go on."""

    @property
    @abstractmethod
    def size(self) -> int:
        """How many calls can run at once, and at least one."""

    @property
    @abstractmethod
    def idle(self) -> int:
        """How many calls could start now."""

    @abstractmethod
    def start(self, key: Hashable, call: Call[object]) -> None:
        """Start a call, or queue it until a worker is free. Its result comes with this key."""

    @abstractmethod
    def collect(self, seconds: float) -> Finished:
        """Return the keys and results of the calls that have ended, waiting up to `seconds`."""

    @abstractmethod
    def abandon(self, key: Hashable) -> None:
        """Give up a call, whose result will not be collected."""

    @abstractmethod
    def close(self) -> None:
        """Stop whatever still runs, and release the workers."""

    def run_all(
        self,
        calls: Mapping[Key, Call[Result]],
        timeout: float | None = None,
        on_tick: Callable[[], object] = lambda: None,
    ) -> dict[Key, Result | Failure]:
        """Run these calls to their ends, and return their results by key."""
        for key, each in calls.items():
            self.start(key, replace(each, timeout=timeout))
        results: dict[Key, Result | Failure] = {}
        while len(results) < len(calls):
            on_tick()
            results.update(self.collect(POLL_SECONDS))
        return results

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class InProcess(Workers):
    """Workers that run one call at a time in the caller's process, where nothing can stop it."""

    def __init__(self, work: object) -> None:
        self._work = work
        self._calls: dict[Hashable, Call[object]] = {}

    @property
    def size(self) -> int:
        return 1

    @property
    def idle(self) -> int:
        return self.size - len(self._calls)

    def start(self, key: Hashable, call: Call[object]) -> None:
        self._calls[key] = call

    def collect(self, seconds: float) -> Finished:
        calls, self._calls = self._calls, {}
        return [
            (key, attempt(self._work, call, partial(self.on_check_in, key)))
            for key, call in calls.items()
        ]

    def abandon(self, key: Hashable) -> None:
        self._calls.pop(key, None)

    def close(self) -> None:
        self._calls.clear()
