"""Choosing where a run's fits go."""

from tuner.errors import InputError
from tuner.evaluation.pool import Pool
from tuner.evaluation.workers import Workers


def place(
    work: object,
    most_useful: int,
    size: int,
    cluster: str | None = None,
    memory_limit: int | None = None,
) -> Workers:
    """A Dask cluster if one is given, or else a pool of up to `size` local processes."""
    if cluster is None:
        return Pool(work, min(size, most_useful), memory_limit)
    try:
        from tuner.evaluation.cluster import Cluster
    except ModuleNotFoundError:
        raise InputError(
            "A cluster needs Dask: install swarm-tuner with its [dask] extra."
        ) from None
    return Cluster(work, cluster, memory_limit)
