"""Choosing where a run's fits go."""

from joblib import cpu_count

from tuner.errors import InputError
from tuner.evaluation.pool import Pool, warm_up
from tuner.evaluation.workers import POLL_SECONDS, Workers

_MOST_WARMED = 8


def prepare_place(
    size: int | None, cluster: str | None, module: str, is_fresh: bool = False
) -> None:
    """Start a local pool's processes now. A command that has only just begun `is_fresh`."""
    if cluster is None:
        warm_up(_to_warm(size), module, is_fresh)


def wait_for_place(size: int | None, cluster: str | None, module: str) -> None:
    """As `prepare_place`, and return once the processes are ready."""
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
) -> Workers:
    """A Dask cluster if one is given, or else a pool of up to `size` local processes."""
    if cluster is None:
        return Pool(work, min(size, most_useful), memory_limit, environment)
    try:
        from tuner.evaluation.cluster import Cluster
    except ModuleNotFoundError:
        raise InputError(
            "A cluster needs Dask: install swarm-tuner with its [dask] extra."
        ) from None
    return Cluster(work, cluster, memory_limit, environment)
