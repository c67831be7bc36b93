"""The FastAPI application, and `serve`, which runs it with a queue worker beside it."""

import logging
import os
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

import anyio
import uvicorn
from fastapi import Depends, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from starlette.types import Lifespan

from tuner.errors import InputError, TunerError
from tuner.jobs.limits import Limits
from tuner.jobs.pages import StoredRuns
from tuner.jobs.queue import QueueWorker
from tuner.jobs.results import LoadedModels
from tuner.jobs.service import Service
from tuner.jobs.studies import OpenStudies
from tuner.store.credentials import Access
from tuner.store.database import Database

from . import datasets, jobs, keys, models, monitoring, rendering, studies, uploads
from .dashboard import compare, job, job_model, lists, login, new_run, questions
from .parameters import AppState
from .problems import DOCUMENTED, BodyLimit, handle_errors
from .rendering import warm_up
from .security import Gate, guard, is_loopback

_GRACE_SECONDS = 10


def create_app(
    db: Database,
    token: str | None = None,
    limits: Limits | None = None,
    lifespan: Lifespan[FastAPI] | None = None,
) -> FastAPI:
    """Build the REST API and the dashboard over a database. `token` is TUNER_TOKEN's value."""
    limits = limits or Limits()
    app = FastAPI(
        title="swarm-tuner",
        version=version("swarm-tuner"),
        lifespan=lifespan,
        responses=DOCUMENTED,
        docs_url=None,  # the dashboard has its own, which needs no other host
        redoc_url=None,
        servers=[{"url": "."}],  # beside the specification, under whatever prefix
    )
    access = Access(db, token)
    service = Service(db, limits, LoadedModels(db, limits.loaded_mb * 2**20))
    app.state.tuner = AppState(service, limits, access, OpenStudies(db), StoredRuns(db))
    app.add_middleware(GZipMiddleware, minimum_size=1500, compresslevel=1)
    app.add_middleware(BodyLimit, upload_mb=limits.upload_mb)
    app.add_middleware(Gate, access=access)
    app.add_middleware(monitoring.Stopwatch)
    handle_errors(app)
    # The gate checks the key. The bearer only tells readers of the specification to send one.
    checks = [Depends(HTTPBearer(auto_error=False)), Depends(guard)]
    for routes in (uploads, studies, jobs, datasets, models, keys):
        largest = limits.upload_mb * 2**20 if routes is uploads else None
        app.include_router(
            routes.router, prefix="/api/v1", dependencies=checks, max_body_size=largest
        )
    app.include_router(monitoring.router)
    for pages in (lists, compare, new_run, job, job_model, questions, login, rendering):
        app.include_router(pages.router, include_in_schema=False)
    return app


def serve(target: str, host: str, port: int, worker: QueueWorker | None) -> None:
    """Serve the database at `target` until a signal comes, with any `worker` in a thread."""
    token = os.environ.get("TUNER_TOKEN", "").strip() or None
    limits, db = Limits.from_environment(), Database(target)
    if not (is_loopback(host) or Access(db, token).is_locked()):
        raise InputError(
            f"Other machines could reach {host!r}. Set TUNER_TOKEN, or make a key with "
            "`tuner keys add NAME --role admin`, to serve there."
        )
    listener = _listen(host, port)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        address = f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        logging.getLogger("tuner").info("Serving %s at http://%s", db.label, address)
        threading.Thread(target=warm_up, daemon=True).start()
        if worker is None:
            yield
            return
        thread = threading.Thread(target=worker.work, name="tuner-queue", daemon=True)
        thread.start()
        yield
        worker.stop()
        await anyio.to_thread.run_sync(thread.join, _GRACE_SECONDS)

    config = uvicorn.Config(
        create_app(db, token, limits, lifespan),
        log_config=None,
        access_log=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    """Bind before anything starts, so that a port in use is one clear line."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise TunerError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
