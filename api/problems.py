"""Every refusal has one form: a status and `{"detail": "what is wrong"}`."""

import json
from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from tuner.errors import ConflictError, NotFoundError, StoreError, TunerError
from tuner.jobs.limits import Limits

_LONGEST_DETAIL = 2000
_STATUSES = {NotFoundError: 404, ConflictError: 409, StoreError: 503}


class Problem(BaseModel):
    detail: str


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request was refused and changed nothing."},
    503: {"model": Problem, "description": "The database is down. Try again."},
}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # As ASCII, because the message may quote a lone surrogate.
    body = json.dumps({"detail": detail[:_LONGEST_DETAIL]})
    return Response(body, status, headers, media_type="application/json")


def field_of(found: Mapping[str, Any]) -> str:
    """Where a validation error is, without the steps that only pydantic knows of."""
    steps = [str(step) for step in found["loc"] if step not in ("table", "study")]
    return ".".join(steps[1:] or steps)


def handle_errors(app: FastAPI, limits: Limits) -> None:
    @app.exception_handler(TunerError)
    async def ours(_: Request, error: TunerError) -> Response:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 422)
        return problem(status, str(error), {"Retry-After": "2"} if status == 503 else None)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        # FastAPI's own handler repeats the input, and fails on NaN.
        problems = error.errors()
        for found in problems:
            if found["loc"][0] == "path":
                return problem(404, f"There is no {found['loc'][1]} {found['input']!r}.")
        return problem(
            422, " ".join(f"{field_of(found)}: {found['msg']}." for found in problems[:5])
        )

    @app.exception_handler(HTTPException)
    async def http(_: Request, error: HTTPException) -> Response:
        if error.status_code == 413:
            upload = f"{limits.upload_mb} MB for a file (TUNER_MAX_UPLOAD_MB)"
            return problem(413, f"Past the limit on a request's size: 1 MB, or {upload}.")
        return problem(error.status_code, error.detail, error.headers)
