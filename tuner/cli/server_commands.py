"""The commands that run a web server or a queue worker until they are stopped."""

import logging
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import database_target

if TYPE_CHECKING:
    from tuner.jobs.queue import QueueWorker


def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0, help="Worker processes; 0 runs no jobs.", show_default="one for each core"
        ),
    ] = None,
    db: opt.Db = None,
) -> None:
    """Serve the REST API and the dashboard, and run the jobs that are submitted to them."""
    from tuner.api import serve

    _start_logging()
    serve(
        database_target(db), host, port, None if workers == 0 else _queue_worker(db, workers, None)
    )


def worker(workers: opt.Workers = None, cluster: opt.Cluster = None, db: opt.Db = None) -> None:
    """Run the jobs that are submitted to a service on the same database."""
    _start_logging()
    queue = _queue_worker(db, workers, cluster)
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, lambda *_: queue.stop())
    queue.work()


def _queue_worker(db: str | None, workers: int | None, cluster: str | None) -> "QueueWorker":
    from tuner.jobs.limits import Limits
    from tuner.jobs.queue import QueueWorker
    from tuner.tuning.resources import Resources
    from tuner.workers.placement import prepare_place

    limits = Limits.from_environment()
    resources = Resources(
        workers, cluster, limits.fit_seconds, limits.fit_mb * 2**20, limits.trials
    )
    queue = QueueWorker(database_target(db), resources)
    prepare_place(workers, cluster, "tuner.tuning.preload", is_fresh=True)
    return queue


def _start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("tuner").setLevel(logging.INFO)
