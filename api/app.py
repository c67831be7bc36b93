"""The FastAPI application."""

from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from tuner.jobs.limits import Limits
from tuner.jobs.remote import RemoteStudies
from tuner.store.database import Database

from . import datasets, jobs, monitoring, studies, uploads
from .parameters import ServiceState
from .problems import DOCUMENTED, handle_errors
from .security import Gate

LARGEST_JSON_BODY = 2**20


def create_app(
    db: Database, token: str | None = None, limits: Limits | None = None, lifespan: Any = None
) -> FastAPI:
    limits = limits or Limits()
    app = FastAPI(
        title="swarm-tuner",
        version=version("swarm-tuner"),
        lifespan=lifespan,
        max_body_size=LARGEST_JSON_BODY,
        responses=DOCUMENTED,
        redoc_url=None,
    )
    app.state.service = ServiceState(db, limits, RemoteStudies(db, limits))
    app.add_middleware(Gate, token=token)
    app.add_middleware(monitoring.Stopwatch)
    handle_errors(app, limits)
    # The gate checks the token. This only tells readers of the specification to send one.
    documented = [Depends(HTTPBearer(auto_error=False))] if token else []
    for routes in (studies, jobs, datasets, uploads):
        largest = limits.upload_mb * 2**20 if routes is uploads else None
        app.include_router(
            routes.router, prefix="/api/v1", dependencies=documented, max_body_size=largest
        )
    app.include_router(monitoring.router)
    return app
