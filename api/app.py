"""The FastAPI application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from starlette.types import Lifespan

from tuner.jobs.limits import Limits
from tuner.jobs.remote import RemoteStudies
from tuner.plots.stored import StoredRuns
from tuner.store.database import Database

from . import datasets, jobs, monitoring, studies, uploads
from .dashboard import job, login, rendering, runs
from .parameters import ServiceState
from .problems import DOCUMENTED, BodyLimit, handle_errors
from .security import Gate


def create_app(
    db: Database,
    token: str | None = None,
    limits: Limits | None = None,
    lifespan: Lifespan[FastAPI] | None = None,
) -> FastAPI:
    limits = limits or Limits()
    app = FastAPI(
        title="swarm-tuner",
        version=version("swarm-tuner"),
        lifespan=lifespan,
        responses=DOCUMENTED,
        redoc_url=None,
    )
    app.state.service = ServiceState(db, token, limits, RemoteStudies(db, limits), StoredRuns(db))
    app.add_middleware(GZipMiddleware, minimum_size=1500, compresslevel=1)
    app.add_middleware(BodyLimit, upload_mb=limits.upload_mb)
    app.add_middleware(Gate, token=token)
    app.add_middleware(monitoring.Stopwatch)
    handle_errors(app)
    # The gate checks the token. This only tells readers of the specification to send one.
    documented = [Depends(HTTPBearer(auto_error=False))] if token else []
    for routes in (studies, jobs, datasets, uploads):
        largest = limits.upload_mb * 2**20 if routes is uploads else None
        app.include_router(
            routes.router, prefix="/api/v1", dependencies=documented, max_body_size=largest
        )
    app.include_router(monitoring.router)
    for pages in (runs, job, login, rendering):
        app.include_router(pages.router, include_in_schema=False)
    return app
