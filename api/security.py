"""Who gets in: whoever has the token or, without one, only programs on this machine."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from .problems import problem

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
        if self._token is not None:
            if request.scope["path"] == "/healthz" or self._has_token(request, self._token):
                return None
            message = "Send the service's token as 'Authorization: Bearer ...'."
            return problem(401, message, {"WWW-Authenticate": "Bearer"})
        # A web page can give its own name this machine's address, but cannot change the header.
        if not is_loopback(_host_name(request.headers.get("host", ""))):
            return problem(403, "Without TUNER_TOKEN, the Host header must be a loopback address.")
        if request.method not in _READS and _is_cross_site(request):
            return problem(403, "Another site's page may not write to this service.")
        return None

    @staticmethod
    def _has_token(request: Request, token: str) -> bool:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_equal = hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
        return is_equal and scheme.lower() == "bearer"


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_cross_site(request: Request) -> bool:
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return True
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
