"""Running fits on a Dask cluster.

Dask can neither stop a running task nor tell a fit's crash from a lost machine. So each Dask
thread hands its fit to a one-process pool of its own, where time limits, crashes and thread counts
are just what they are locally, and Dask's retries are left for lost machines. A check-in comes as
one of the scheduler's events, and its answer goes back through a queue there.
"""

import pickle
import queue
import time
import uuid
import weakref
from collections.abc import Hashable
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from functools import partial

import cloudpickle
import distributed

from tuner.errors import TunerError
from tuner.workers.calls import POLL_SECONDS, Call, Failure, Finished, Workers
from tuner.workers.pool import Pool

_TIMEOUT_SECONDS = 30
_ANSWER_SECONDS = 5


class Cluster(Workers):
    """Workers on a Dask cluster. Each thread's `Pool` gets `memory_limit` and `environment`."""

    def __init__(
        self,
        work: object,
        address: str,
        memory_limit: int | None = None,
        environment: dict[str, str] | None = None,
    ) -> None:
        topic = f"tuner-{uuid.uuid4().hex}"
        buffers: list[pickle.PickleBuffer] = []
        skeleton = cloudpickle.dumps(work, protocol=5, buffer_callback=buffers.append)
        arrays = [bytearray(buffer.raw()) for buffer in buffers]
        self._shared = _ScatteredWork(skeleton, arrays, memory_limit, environment, topic)
        self._address = address
        self._scattered: distributed.Future | None = None
        self._calls: dict[Hashable, Call[object]] = {}
        self._futures: dict[Hashable, distributed.Future] = {}
        self._events: queue.SimpleQueue[tuple[str, bytes] | None] = queue.SimpleQueue()
        """Each event is a task's name with its check-in message, or None when a task has ended."""
        self._threads, self._counted_at = 0, 0.0
        try:
            self._client = distributed.Client(
                address, timeout=_TIMEOUT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise TunerError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
        self._client.subscribe_topic(topic, lambda event: self._events.put(event[1]))

    @property
    def size(self) -> int:
        return max(1, self._threads)

    @property
    def idle(self) -> int:
        return self._threads - len(self._calls)

    def start(self, key: Hashable, call: Call[object]) -> None:
        self._calls[key] = call
        self._dispatch()

    def abandon(self, key: Hashable) -> None:
        self._calls.pop(key, None)
        if future := self._futures.pop(key, None):
            future.release()  # which cancels it; dropping it would not, as its callback holds it

    def collect(self, seconds: float) -> Finished:
        if self._client.status != "running":
            raise TunerError(f"The Dask scheduler at {self._address} is gone.")
        if time.monotonic() > self._counted_at + 1:
            self._threads = sum(self._client.nthreads().values())
            self._counted_at = time.monotonic()
        self._dispatch()
        with suppress(queue.Empty):
            if check_in := self._events.get(timeout=seconds):
                self._answer(*check_in)
        results = []
        for key, future in list(self._futures.items()):
            if not future.done():
                continue
            del self._futures[key]
            try:
                results.append((key, future.result(timeout=_TIMEOUT_SECONDS)))
            except (distributed.CancelledError, TimeoutError):
                continue  # its data went with a worker, so it is sent again
            except distributed.KilledWorker:
                results.append((key, Failure("Each Dask worker that ran this fit died.")))
            del self._calls[key]
        return results

    def close(self) -> None:
        self._client.close()

    def _answer(self, name: str, message: bytes) -> None:
        for key, future in self._futures.items():
            if future.key == name:
                answers = distributed.Queue(name, self._client)
                answers.put(self.on_check_in(key, pickle.loads(message)))
                answers.close()

    def _dispatch(self) -> None:
        for key in self._calls.keys() - self._futures.keys():
            if not self._threads:
                return
            if self._scattered is None or self._scattered.status != "finished":
                try:
                    self._scattered = self._client.scatter(self._shared, hash=False)
                except (TimeoutError, OSError):
                    return  # the last worker has just left
            name = f"tuner-fit-{uuid.uuid4().hex}"
            future = self._client.submit(_run, self._scattered, self._calls[key], name, key=name)
            future.add_done_callback(lambda _: self._events.put(None))
            self._futures[key] = future


class _PickledWork:
    """A work object that a Dask worker passes on to its pools without loading it.

    Loading would import all of its libraries there too. Unpickling this gives the work itself.
    """

    def __init__(self, skeleton: bytes, arrays: list[bytearray]) -> None:
        self._skeleton, self._arrays = skeleton, arrays

    def __reduce__(self) -> tuple[object, ...]:
        buffers = [pickle.PickleBuffer(array) for array in self._arrays]  # which a pool maps
        return partial(pickle.loads, buffers=buffers), (self._skeleton,)


@dataclass(eq=False)
class _ScatteredWork:
    """The pickled work object and, on each Dask worker, the pools that have loaded it."""

    skeleton: bytes
    arrays: list[bytearray]
    """The contents of the work's arrays, which the `skeleton` was pickled without."""
    memory_limit: int | None
    environment: dict[str, str] | None
    topic: str

    def __post_init__(self) -> None:
        self.idle_pools: list[Pool] = []
        weakref.finalize(self, _close, self.idle_pools)

    def __reduce__(self) -> tuple[object, ...]:
        return _ScatteredWork, tuple(getattr(self, each.name) for each in fields(self))


def _close(pools: list[Pool]) -> None:
    for pool in pools:
        pool.close()


def _run(shared: _ScatteredWork, call: Call[object], name: str) -> object:
    try:
        pool = shared.idle_pools.pop()
    except IndexError:
        work = _PickledWork(shared.skeleton, shared.arrays)
        pool = Pool(work, 1, shared.memory_limit, shared.environment)
    # The pool keeps `pass_on`. If that referred to `shared`, the finalizer would never close it.
    worker, topic = distributed.get_worker(), shared.topic

    def is_wanted() -> bool:
        return name in worker.state.tasks and worker.state.tasks[name].state != "cancelled"

    def pass_on(_: Hashable, message: object) -> bool:
        with closing(distributed.Queue(name)) as answers:
            worker.log_event(topic, (name, cloudpickle.dumps(message)))
            while is_wanted():
                with suppress(TimeoutError):
                    return bool(answers.get(timeout=_ANSWER_SECONDS))
        return False

    pool.on_check_in = pass_on
    try:
        pool.start(name, call)
        while not (results := pool.collect(POLL_SECONDS)) and is_wanted():
            pass
        if not results:
            # Closing the pool would end its process, which takes seconds to start again.
            pool.abandon(name)
            while not pool.idle:
                pool.collect(POLL_SECONDS)
    except BaseException:
        pool.close()
        raise
    shared.idle_pools.append(pool)
    return results[0][1] if results else None
