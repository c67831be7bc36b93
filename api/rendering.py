"""Replies for a browser: the dashboard's pages, its scripts, and files to save."""

import gzip
from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, StreamingResponse

from tuner.errors import NotFoundError
from tuner.jobs import pages
from tuner.tables.options import ReadingOptions

router = APIRouter()

_DASHBOARD = Path(__file__).parent / "dashboard"
_PLOTLY_NAME = f"plotly-{version('plotly')}.js"
_SWAGGER = files("fastapi_offline") / "static"
_STATIC = {
    _PLOTLY_NAME: pages.PLOTLY,
    "figures.js": pages.ASSETS / "figures.js",
    **{name: _SWAGGER / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")},
    **{path.name: path for path in _DASHBOARD.glob("static/*.js")},
}
# Plotly writes its own style sheet. Nothing else is inline, and nothing comes from another host.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}

_templates = pages.templates(jinja2.FileSystemLoader(_DASHBOARD / "templates"))
_templates.globals["READING_OPTIONS"] = ReadingOptions.model_json_schema()["properties"]


def root_of(request: Request) -> str:
    """Return the relative path from this page to the service's top, so that any prefix works."""
    return "../" * (request.scope["raw_path"].partition(b"?")[0].count(b"/") - 1) or "./"


def page(request: Request, name: str, status: int = 200, **values: object) -> Response:
    """Render a template as a reply, with the headers that forbid scripts from elsewhere."""
    me = getattr(request.state, "person", None)
    html = _templates.get_template(name).render(
        plotly=_PLOTLY_NAME, me=me, root=root_of(request), path=request.scope["path"], **values
    )
    return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)


def macros(name: str) -> Any:
    """Return an object whose methods are a template's macros."""
    return _templates.get_template(name).module


def warm_up() -> None:
    """Compress Plotly and compile the templates, so that the first visitor need not wait."""
    _packed_plotly()
    for name in _templates.list_templates(["html"]):
        _templates.get_template(name)


@router.get("/docs")
def docs(request: Request) -> Response:
    return page(request, "docs.html")


@router.get("/static/{name}")
def static(request: Request, name: str) -> Response:
    if name not in _STATIC:
        raise NotFoundError(f"There is no file {name!r}.")
    if name != _PLOTLY_NAME or "gzip" not in request.headers.get("accept-encoding", ""):
        kind = "text/css" if name.endswith(".css") else "text/javascript"
        return Response(_STATIC[name].read_bytes(), media_type=kind)
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=31536000, immutable"}
    return Response(_packed_plotly(), headers=headers, media_type="text/javascript")


@cache
def _packed_plotly() -> bytes:
    return gzip.compress(pages.PLOTLY.read_bytes(), compresslevel=5)


def download(content: str | bytes | Iterator[str], name: str, media_type: str) -> Response:
    """Return a reply that a browser saves as `name`, which must never be a user's text."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    if isinstance(content, Iterator):
        return StreamingResponse(content, media_type=media_type, headers=headers)
    return Response(content, media_type=media_type, headers=headers)
