"""What the run loop needs of the place where fits run, and the simplest such place."""

import pickle
import traceback
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import cloudpickle

from tuner.errors import describe


@dataclass(frozen=True)
class Call:
    """A method call on the work object that every worker holds."""

    method: str
    arguments: tuple[Any, ...]
    timeout: float | None = None


@dataclass(frozen=True)
class FoldResult:
    """What a work object's `evaluate(params, fold)` returns."""

    score: float
    """Higher is better."""
    seconds: float
    details: dict[str, Any] | None = None


@dataclass(frozen=True)
class Failure:
    """A call that raised, timed out or took its worker down."""

    reason: str
    exception: Exception | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # Not every exception survives pickling, and one that does not must not break the worker.
        try:
            exception = pickle.loads(cloudpickle.dumps(self.exception))
        except Exception:
            exception = None
        if exception is not None and self.exception and self.exception.__traceback__:
            trace = "".join(traceback.format_tb(self.exception.__traceback__))
            exception.add_note(f"In a worker:\n{trace}")
        return Failure, (self.reason, exception)


def attempt(work: Any, call: Call) -> Any:
    try:
        return getattr(work, call.method)(*call.arguments)
    except Exception as error:
        return Failure(describe(error), error)


def timed_out(call: Call) -> Failure:
    return Failure(f"The fit was stopped at its time limit of {call.timeout:g} s.")


class Workers(ABC):
    """Runs calls on one work object. Leaving the `with` block stops whatever still runs."""

    @property
    @abstractmethod
    def idle(self) -> int:
        """How many calls could start now."""

    @abstractmethod
    def start(self, key: Hashable, call: Call) -> None: ...

    @abstractmethod
    def collect(self, seconds: float) -> list[tuple[Any, Any]]:
        """The keys and results of calls that have ended, waiting at most so long for news."""

    @abstractmethod
    def abandon(self, key: Hashable) -> None:
        """The result of this call is no longer wanted."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class InProcess(Workers):
    """One call at a time in the caller's own process, where nothing can stop it."""

    def __init__(self, work: Any) -> None:
        self._work = work
        self._calls: dict[Hashable, Call] = {}

    @property
    def idle(self) -> int:
        return 1 - len(self._calls)

    def start(self, key: Hashable, call: Call) -> None:
        self._calls[key] = call

    def collect(self, seconds: float) -> list[tuple[Any, Any]]:
        calls, self._calls = self._calls, {}
        return [(key, attempt(self._work, call)) for key, call in calls.items()]

    def abandon(self, key: Hashable) -> None:
        self._calls.pop(key, None)

    def close(self) -> None:
        self._calls.clear()
