"""Logging in, which trades a key's token for a session, and logging out."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from tuner.store.credentials import SESSION_SECONDS

from ..parameters import State
from ..rendering import page
from ..security import COOKIE

router = APIRouter()

_UNDER_THIS_PREFIX = None
"""A cookie without a path holds for the login's folder, and no other program on the host."""


@router.get("/login")
def login_page(request: Request, then: str = "/") -> Response:
    return page(request, "login.html", then=then, is_wrong=False)


@router.post("/login")
def log_in(
    request: Request,
    state: State,
    token: Annotated[str, Form()] = "",
    then: Annotated[str, Form()] = "/",
) -> Response:
    reply = RedirectResponse("./" + then.lstrip("/"), 303)  # relative, so never to another site
    if state.access.is_locked():
        if not (cookie := state.access.begin_session(token.strip())):
            return page(request, "login.html", 401, then=then, is_wrong=True)
        is_secure = request.headers.get("origin", "").startswith("https:")
        reply.set_cookie(
            COOKIE,
            cookie,
            SESSION_SECONDS,
            path=_UNDER_THIS_PREFIX,
            httponly=True,
            samesite="lax",
            secure=is_secure or request.url.scheme == "https",
        )
    return reply


@router.post("/logout")
def log_out(request: Request, state: State) -> Response:
    if cookie := request.cookies.get(COOKIE):
        state.access.end_session(cookie)
    reply = RedirectResponse("./login", 303)
    reply.set_cookie(COOKIE, max_age=0, path=_UNDER_THIS_PREFIX)
    return reply
