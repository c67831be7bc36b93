"""What an operator's tools read: the health check and Prometheus metrics."""

import time
from typing import get_args

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuner.store.jobs import count_jobs
from tuner.store.records import JobStatus

from .parameters import Db

router = APIRouter(tags=["service"])

_JOBS = Gauge("tuner_jobs", "Stored jobs.", ["status"])
_TRIALS = Gauge("tuner_trials_done", "Finished trials of all stored jobs.")
_REQUESTS = Histogram("tuner_request_seconds", "Time to answer a request.", ["route", "status"])


@router.get("/healthz")
def health(db: Db) -> dict[str, str]:
    """Check that the service can reach its database. This call needs no key."""
    db.check()
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(db: Db) -> Response:
    counts, trials_done = count_jobs(db)
    for status in get_args(JobStatus):
        _JOBS.labels(status).set(counts.get(status, 0))
    _TRIALS.set(trials_done)
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)


class Stopwatch:
    """Middleware that records how long each request takes, for Prometheus."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                # By the route's name, so that no caller can make up new labels.
                route = getattr(scope.get("route"), "name", "none")
                _REQUESTS.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timed_send)
