"""Workers that are threads, for calls that only wait for a process of their own."""

import threading
from collections.abc import Hashable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial

from tuner.workers.calls import Call, Finished, Workers, abandonment, attempt


class ThreadPool(Workers):
    """Workers in threads. Nothing can stop one, so calls must time out and poll `is_abandoned`."""

    def __init__(self, work: object, size: int) -> None:
        self._work, self._size = work, size
        self._executor = ThreadPoolExecutor(size, "tuner-command")
        self._running: dict[Hashable, tuple[Future[object], threading.Event]] = {}

    @property
    def size(self) -> int:
        return self._size

    @property
    def idle(self) -> int:
        return self._size - len(self._running)

    def start(self, key: Hashable, call: Call[object]) -> None:
        abandoned = threading.Event()

        def run() -> object:
            abandonment.set(abandoned.is_set)
            return attempt(self._work, call, partial(self.on_check_in, key))

        self._running[key] = self._executor.submit(run), abandoned

    def collect(self, seconds: float) -> Finished:
        wait([future for future, _ in self._running.values()], seconds, FIRST_COMPLETED)
        ended = [key for key, (future, _) in self._running.items() if future.done()]
        return [(key, self._running.pop(key)[0].result()) for key in ended]

    def abandon(self, key: Hashable) -> None:
        self._running.pop(key)[1].set()

    def close(self) -> None:
        for key in list(self._running):
            self.abandon(key)
        self._executor.shutdown()
