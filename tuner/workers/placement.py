"""Choosing where a run's fits go."""

import multiprocessing

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from tuner.errors import InputError
from tuner.workers.calls import POLL_SECONDS, InProcess, Workers
from tuner.workers.pool import Pool, warm_up

_MOST_WARMED = 8


class _WithOneThread(InProcess):
    """Workers in this process with one thread, so that fits round as in a worker process."""

    def __init__(self, work: object) -> None:
        super().__init__(work)
        self._limits = threadpool_limits(1)

    def close(self) -> None:
        super().close()
        self._limits.restore_original_limits()


def _is_own_worker(size: int | None) -> bool:
    """Tell whether one worker is asked for, in a process that is itself a worker of some pool."""
    return size == 1 and multiprocessing.current_process().daemon


def prepare_place(
    size: int | None, cluster: str | None, module: str, is_fresh: bool = False
) -> None:
    """Start a local pool's processes ahead of time, each importing `module`.

    Pass `is_fresh` only if this process has computed nothing yet, so that it may be forked.
    """
    if cluster is None and not _is_own_worker(size):
        warm_up(_to_warm(size), module, is_fresh)


def wait_for_place(size: int | None, cluster: str | None, module: str) -> None:
    """Start a local pool's processes ahead of time, and wait until they are ready."""
    if cluster is None:
        prepare_place(size, cluster, module)
        with Pool(None, _to_warm(size)) as pool:
            while pool.idle < pool.size:
                pool.collect(POLL_SECONDS)


def _to_warm(size: int | None) -> int:
    return min(size or cpu_count(), _MOST_WARMED)


def place(
    work: object,
    most_useful: int,
    size: int,
    cluster: str | None = None,
    memory_limit: int | None = None,
    environment: dict[str, str] | None = None,
    *,
    may_run_here: bool = False,
) -> Workers:
    """Return a Dask cluster if one is given, or else a pool of up to `size` local processes.

    A daemonic process that asks for one worker does the work itself, if that `may_run_here`, where
    no limit on time or memory can stop it.
    """
    if cluster is None:
        if may_run_here and _is_own_worker(size):
            return _WithOneThread(work)
        return Pool(work, min(size, most_useful), memory_limit, environment)
    try:
        from tuner.workers.cluster import Cluster
    except ModuleNotFoundError:
        raise InputError(
            "A cluster needs Dask: install swarm-tuner with its [dask] extra."
        ) from None
    return Cluster(work, cluster, memory_limit, environment)
