"""Templates, scripts and the state of a sortable table."""

import gzip
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from tuner.errors import NotFoundError
from tuner.plots import pages
from tuner.tables.options import ReadingOptions

router = APIRouter()

_HERE = Path(__file__).parent
_PLOTLY_NAME = f"plotly-{version('plotly')}.js"
_SCRIPTS = {
    _PLOTLY_NAME: pages.PLOTLY,
    "figures.js": pages.ASSETS / "figures.js",
    **{path.name: path for path in _HERE.glob("static/*.js")},
}
# Plotly writes its own style sheet. Nothing else is inline, and nothing comes from another host.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff"}

_templates = pages.templates(jinja2.FileSystemLoader(_HERE / "templates"))
_templates.globals["READING_OPTIONS"] = ReadingOptions.model_json_schema()["properties"]


def page(request: Request, name: str, status: int = 200, **values: object) -> Response:
    has_login = request.app.state.service.token is not None
    html = _templates.get_template(name).render(plotly=_PLOTLY_NAME, has_login=has_login, **values)
    return HTMLResponse(html.encode(errors="replace"), status, _HEADERS)


def macros(name: str) -> Any:
    return _templates.get_template(name).module


@router.get("/static/{name}")
def script(request: Request, name: str) -> Response:
    if name not in _SCRIPTS:
        raise NotFoundError(f"There is no script {name!r}.")
    if name != _PLOTLY_NAME or "gzip" not in request.headers.get("accept-encoding", ""):
        return Response(_SCRIPTS[name].read_bytes(), media_type="text/javascript")
    headers = {"Content-Encoding": "gzip", "Cache-Control": "private, max-age=31536000, immutable"}
    return Response(_packed_plotly(), headers=headers, media_type="text/javascript")


@cache
def _packed_plotly() -> bytes:
    return gzip.compress(pages.PLOTLY.read_bytes(), compresslevel=5)


@dataclass
class TableView:
    """Which rows of a table to show, as its links carry it."""

    sort: str = ""
    descending: bool = True
    page: int = 1
    q: str = ""

    def __post_init__(self) -> None:
        self.page = min(max(self.page, 1), 10**6)

    @property
    def is_newest_first(self) -> bool:
        return (self.sort, self.descending, self.page) == ("number", True, 1)

    def sorted_by(self, key: str) -> str:
        descending = not self.descending if key == self.sort else key not in ("name", "status")
        return replace(self, sort=key, descending=descending).on_page(1)

    def on_page(self, page: int) -> str:
        return f"?{urlencode(vars(self) | {'page': page})}"
