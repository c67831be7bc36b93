"""Two small uses of threads: keeping BLAS to one, and repeating a call in the background."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

from tuner.utils.forks import fork_safe

_blas_lock = fork_safe(threading.RLock())


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. More would slow the guide down, and make its rounding vary."""
    # The limit is the whole process's, so overlapping callers would restore each other's value.
    with _blas_lock, _blas().limit(limits=1):
        yield


def repeat(seconds: float, method: Callable[[], bool]) -> None:
    """Call a bound method every `seconds` until it returns False or its object is collected."""
    collected = threading.Event()
    reference = weakref.WeakMethod(method, lambda _: collected.set())

    def call() -> bool:
        alive = reference()
        return alive is not None and alive()

    def loop() -> None:
        while not collected.wait(seconds) and call():
            pass

    threading.Thread(target=loop, name="tuner-heartbeat", daemon=True).start()
