"""`tuner serve`: the web server, and a queue worker beside it."""

import logging
import os
import socket
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import uvicorn
from fastapi import FastAPI

from tuner.errors import InputError, TunerError
from tuner.jobs.limits import Limits
from tuner.jobs.queue import QueueWorker
from tuner.store.database import Database

from .app import create_app
from .rendering import warm_up
from .security import Access, is_loopback

_GRACE_SECONDS = 10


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
