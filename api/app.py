"""The FastAPI application."""

from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from starlette.types import Lifespan

from tuner.jobs.limits import Limits
from tuner.jobs.pages import StoredRuns
from tuner.jobs.results import LoadedModels
from tuner.jobs.service import Service
from tuner.jobs.studies import OpenStudies
from tuner.store.database import Database

from . import datasets, jobs, keys, models, monitoring, rendering, studies, uploads
from .dashboard import compare, job, lists, login, new_run
from .parameters import AppState
from .problems import DOCUMENTED, BodyLimit, handle_errors
from .security import Access, Gate, guard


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
    for pages in (lists, compare, new_run, job, login, rendering):
        app.include_router(pages.router, include_in_schema=False)
    return app
