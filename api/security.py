"""What is checked before every route, so that none can forget it.

The `Gate` finds the caller, who needs a key or, until one exists, must be on this machine. The
`guard` then checks the query, and the owner of any job or table in the path.
"""

import ipaddress
import re
from collections.abc import Iterator
from urllib.parse import quote, urlencode, urlsplit

from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tuner.errors import InputError, NotFoundError, StoreError, blaming, unknown_name
from tuner.store.credentials import Access
from tuner.store.database import Database
from tuner.store.files import get_dataset
from tuner.store.jobs import get_job
from tuner.utils.access import ANYONE, Person

from .problems import is_browsing, problem, refuse
from .rendering import root_of

COOKIE = "tuner_session"
READS = ("GET", "HEAD", "OPTIONS")

_OPEN = ("/healthz", "/login", "/logout")
_PREDICT = re.compile(r"(/api/v1)?/(jobs|models)/[^/]+/predict")
_DOWNLOAD = re.compile(r"(?:/api/v1)?(/jobs/\d+)/(?:model|code|report|trials\.csv|held-out\.csv).*")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def changes_something(request: Request) -> bool:
    """Return whether a request may write. Predicting is a POST, but only reads."""
    is_prediction = request.method == "POST" and _PREDICT.fullmatch(request.scope["path"])
    return request.method not in READS and not is_prediction


class Gate:
    """Middleware that refuses unknown callers before any body is read or any route runs."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = await self._refusal(Request(scope)) if scope["type"] == "http" else None

        async def send_uncached(message: Message) -> None:
            # Or Back would show a page from the browser's cache, after its reader has logged out.
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).setdefault("Cache-Control", "no-store")
            await send(message)

        await (refusal or self._app)(scope, receive, send_uncached)

    async def _refusal(self, request: Request) -> Response | None:
        person = None
        if request.scope["path"] not in _OPEN:
            try:
                shown = _bearer(request), request.cookies.get(COOKIE)
                person = await run_in_threadpool(self._access.person, *shown)
            except StoreError as error:
                return refuse(request, 503, str(error))
            if person is None:
                return _ask_for_a_key(request)
            request.state.person = person
            if person is ANYONE and not _is_from_this_machine(request):
                return problem(403, _ONLY_LOOPBACK)
            if not person.may_write and changes_something(request):
                return problem(403, "A viewer's key can only read and predict.")
        # A page cannot send a key that it does not have, so only its cookie needs this guard.
        has_key = person not in (None, ANYONE) and _bearer(request) is not None
        if request.method not in READS and not has_key and _is_cross_site(request):
            return problem(403, "Another site's page may not write to this service.")
        return None


_ONLY_LOOPBACK = (
    "Without a key or TUNER_TOKEN, the caller and the Host header must be on a loopback address."
)


def _ask_for_a_key(request: Request) -> Response:
    if not is_browsing(request):
        message = (
            "Send a valid key's token as 'Authorization: Bearer ...'. The command line and Client "
            "take it from TUNER_TOKEN."
        )
        if _bearer(request):
            message = f"This token is wrong, or its key was revoked. {message}"
        return problem(401, message, {"WWW-Authenticate": "Bearer"})
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    download = _DOWNLOAD.fullmatch(path)  # a download would leave the login on the screen
    then = download[1] if download else quote(path) + "?" * bool(query) + query
    return RedirectResponse(f"{root_of(request)}login?{urlencode({'then': then})}", 303)


def _bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    is_bearer = scheme.lower() == "bearer"
    return token.encode("latin-1").decode(errors="replace").strip() if is_bearer else None


def _is_from_this_machine(request: Request) -> bool:
    """Check the `Host` header and any proxy's callers for loopback addresses.

    A web page can give its own name this machine's address, but it cannot change `Host`.
    """
    try:
        host = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
    except ValueError:
        return False
    callers = request.headers.get("x-forwarded-for", "").replace(",", " ").split()
    return all(map(is_loopback, [host, *callers]))


def _is_cross_site(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):  # this holds behind a proxy too
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


async def guard(request: Request) -> None:
    """Refuse an unknown query parameter, or a change to another person's job or table."""
    if request.scope["query_string"]:
        _check_query(request)
    person: Person = request.state.person
    if not person.is_admin and changes_something(request):
        db = request.app.state.tuner.service.db
        await run_in_threadpool(_check_owner, db, person, request.path_params)


def _check_query(request: Request) -> None:
    """Refuse unknown and repeated parameters, since a misspelt filter would list everything."""
    known = list(_query_names(request.scope["route"].dependant))
    for name in request.query_params:
        with blaming(name):
            if not known:
                raise InputError(f"Unknown query parameter {name!r}. This call takes none.")
            if name not in known:
                raise unknown_name("query parameter", name, known, list_all=True)
            if len(request.query_params.getlist(name)) > 1:
                raise InputError(f"Give the query parameter {name!r} only once.")


def _query_names(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for each in dependant.dependencies:
        yield from _query_names(each)


def _check_owner(db: Database, person: Person, path: dict[str, str]) -> None:
    if "job" in path:
        job = get_job(db, _id(path["job"]))
        person.check_may_change(f"Job {job.id}", job.started_by)
    if "dataset" in path:
        dataset = get_dataset(db, _id(path["dataset"]))
        person.check_may_change(f"Dataset {dataset.id}", dataset.uploaded_by)


def _id(text: str) -> int:
    """Parse an id strictly, so that no spelling that the route accepts can pass by the guard."""
    if not (text.isascii() and text.isdecimal() and len(text) < 20):
        raise NotFoundError(f"There is nothing with the id {text[:50]!r}.")
    return int(text)
