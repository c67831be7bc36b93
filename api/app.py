"""The FastAPI application."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI

from tuner.store.database import Database

from . import datasets, jobs
from .parameters import Db
from .problems import DOCUMENTED, handle_errors
from .security import Gate

_LARGEST_BODY = 2**20


def create_app(db: Database, token: str | None = None, lifespan: Any = None) -> FastAPI:
    app = FastAPI(
        title="swarm-tuner",
        version=version("swarm-tuner"),
        lifespan=lifespan,
        max_body_size=_LARGEST_BODY,
        responses=DOCUMENTED,
        redoc_url=None,
    )
    app.state.db = db
    app.add_middleware(Gate, token=token)
    handle_errors(app)
    for routes in (datasets, jobs):
        app.include_router(routes.router, prefix="/api/v1")

    @app.get("/healthz", tags=["service"])
    def health(db: Db) -> dict[str, str]:
        """Whether the service can reach its database."""
        with db.read() as connection:
            connection.exec_driver_sql("SELECT 1")
        return {"status": "ok"}

    return app
