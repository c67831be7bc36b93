"""Every refusal has one form: a status and `{"detail": what is wrong, "field": where}`."""

import json
from collections.abc import Mapping

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuner.engine.values import Json
from tuner.errors import ConflictError, ForbiddenError, NotFoundError, StoreError, TunerError
from tuner.utils.option_names import in_page_terms

from .rendering import page

_LONGEST_DETAIL = 2000
_STATUSES = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, StoreError: 503}


class Problem(BaseModel):
    detail: str
    field: str | None


DOCUMENTED: dict[int | str, Json] = {
    "4XX": {"model": Problem, "description": "The request was refused and changed nothing."},
    503: {"model": Problem, "description": "The database is down or full. Try again."},
}


def problem(
    status: int, detail: str, headers: Mapping[str, str] | None = None, field: str | None = None
) -> Response:
    """Return a refusal as JSON."""
    # As ASCII, because the message may quote a lone surrogate.
    body = json.dumps({"detail": detail[:_LONGEST_DETAIL], "field": field})
    return Response(body, status, headers, media_type="application/json")


def is_browsing(request: Request) -> bool:
    """Return whether a person is following a link, and so will see the reply."""
    return request.method == "GET" and "text/html" in request.headers.get("accept", "")


def worded_for(request: Request, message: str) -> str:
    """Name the dashboard's fields in a message if the request comes from one of its forms."""
    return in_page_terms(message) if "Tuner-Dashboard" in request.headers else message


def refuse(
    request: Request,
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    field: str | None = None,
) -> Response:
    """Return a refusal as a page to a person who is browsing, and as JSON to anyone else."""
    if is_browsing(request):
        return page(request, "problem.html", status, detail=in_page_terms(detail))
    return problem(status, detail, {"Retry-After": "2"} if status == 503 else headers, field)


class BodyLimit:
    """Middleware that limits a request's size, with a refusal that names the limit."""

    def __init__(self, app: ASGIApp, upload_mb: int) -> None:
        self._app = RequestBodyLimitMiddleware(app, 2**20)  # the routes for files raise it
        upload = f"{upload_mb} MB for a file (TUNER_MAX_UPLOAD_MB)"
        self._refusal = problem(413, f"Past the limit on a request's size: 1 MB, or {upload}.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_refused = False

        async def send_or_refuse(message: Message) -> None:
            nonlocal is_refused
            if message.get("status") == 413:
                is_refused = True
                await self._refusal(scope, receive, send)
            elif not is_refused:
                await send(message)

        await self._app(scope, receive, send_or_refuse)


def handle_errors(app: FastAPI) -> None:
    """Make the application answer each kind of error with a refusal of the one form."""

    @app.exception_handler(TunerError)
    async def ours(request: Request, error: TunerError) -> Response:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
        return refuse(request, status, worded_for(request, str(error)), field=error.field)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        # FastAPI's own handler repeats the input, and fails on NaN.
        problems = error.errors()
        for found in problems:
            if found["loc"][0] == "path":
                return refuse(request, 404, f"There is no {found['loc'][1]} {found['input']!r}.")
        detail = " ".join(f"{'.'.join(_place(found))}: {found['msg']}." for found in problems[:5])
        return refuse(request, 422, detail, field=_place(problems[0])[0])

    @app.exception_handler(HTTPException)
    async def http(request: Request, error: HTTPException) -> Response:
        return refuse(request, error.status_code, error.detail, headers=error.headers)


def _place(found: Json) -> list[str]:
    """Where a validation error is, without the steps that only pydantic knows of."""
    steps = [str(step) for step in found["loc"] if step not in ("table", "study")]
    return steps[1:] or steps
