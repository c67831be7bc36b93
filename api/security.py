"""Who gets in: whoever has the token or, without one, only programs on this machine."""

import ipaddress
from urllib.parse import urlencode, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from .problems import problem, wants_page
from .sessions import COOKIE, is_session, is_token

_READS = ("GET", "HEAD", "OPTIONS")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Gate:
    """Middleware, so that it answers before any body is read and no route can forget it."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(Request(scope)) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        path, token = request.scope["path"], self._token
        if token is None:
            # A web page can give its own name this machine's address, but cannot change the header.
            if not is_loopback(_host_name(request.headers.get("host", ""))):
                return problem(
                    403, "Without TUNER_TOKEN, the Host header must be a loopback address."
                )
        elif path == "/healthz" or _bears(request, token):
            return None
        elif path != "/login" and not is_session(request.cookies.get(COOKIE, ""), token):
            if wants_page(request):
                return RedirectResponse(f"/login?{urlencode({'then': path})}", 303)
            message = "Send the service's token as 'Authorization: Bearer ...'."
            return problem(401, message, {"WWW-Authenticate": "Bearer"})
        if request.method not in _READS and _is_cross_site(request):
            return problem(403, "Another site's page may not write to this service.")
        return None


def _bears(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return is_token(given.encode("latin-1"), token) and scheme.lower() == "bearer"


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_cross_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):  # this holds behind a proxy too
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
