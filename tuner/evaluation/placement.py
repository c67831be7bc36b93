"""Choosing where a run's fits go."""

from joblib import cpu_count

from tuner.errors import InputError
from tuner.evaluation.pool import Pool, warm_up
from tuner.evaluation.workers import Workers

_MOST_WARMED = 8


def prepare_place(
    size: int | None, cluster: str | None, module: str, is_fresh: bool = False
) -> None:
    """Start a local pool's processes now. A command that has only just begun `is_fresh`."""
    if cluster is None:
        warm_up(min(size or cpu_count(), _MOST_WARMED), module, is_fresh)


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
