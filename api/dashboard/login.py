"""Trading the token for a cookie."""

import re
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from .. import sessions
from ..parameters import Service
from .rendering import page

router = APIRouter()


@router.get("/login")
def login_page(request: Request, then: str = "/") -> Response:
    return page(request, "login.html", then=then, is_wrong=False)


@router.post("/login")
def log_in(
    request: Request,
    service: Service,
    token: Annotated[str, Form()] = "",
    then: Annotated[str, Form()] = "/",
) -> Response:
    if service.token and not sessions.is_token(token.encode(errors="replace"), service.token):
        return page(request, "login.html", 401, then=then, is_wrong=True)
    is_ours = re.fullmatch(r"/(?:\w[\w/?=&]*)?", then, re.ASCII)  # never on to another site
    reply = RedirectResponse(then if is_ours else "/", 303)
    if service.token:
        is_secure = request.headers.get("origin", "").startswith("https:")
        value = sessions.new_session(service.token)
        reply.set_cookie(
            sessions.COOKIE,
            value,
            sessions.SECONDS,
            httponly=True,
            samesite="lax",
            secure=is_secure,
        )
    return reply


@router.post("/logout")
def log_out() -> Response:
    reply = RedirectResponse("/login", 303)
    reply.delete_cookie(sessions.COOKIE)
    return reply
