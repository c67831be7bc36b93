"""Routes for keys."""

from fastapi import APIRouter, Depends

from tuner.errors import ForbiddenError
from tuner.jobs.views import KeyView, NewKeyView, Page
from tuner.tuning.settings import Request
from tuner.utils.access import Person, Role

from .parameters import Caller, CallersService, RetrySafeService

router = APIRouter(tags=["keys"])


async def _check_is_admin(caller: Caller) -> None:
    if not caller.is_admin:
        raise ForbiddenError("Only an admin may see or change the keys.")


FOR_ADMINS = [Depends(_check_is_admin)]


class KeyRequest(Request):
    name: str
    role: Role = "member"


@router.get("/me")
def whose_key(service: CallersService) -> Person:
    """Get the name and the role of the caller's key."""
    return service.me()


@router.get("/keys", dependencies=FOR_ADMINS)
def list_keys(service: CallersService) -> Page[KeyView]:
    return Page(items=service.keys())


@router.post("/keys", status_code=201, dependencies=FOR_ADMINS)
def add_key(service: RetrySafeService, request: KeyRequest) -> NewKeyView:
    """Make a key. From the first key on, every call needs one."""
    return service.add_key(request.name, request.role)


@router.delete("/keys/{name}", status_code=204, dependencies=FOR_ADMINS)
def revoke(service: RetrySafeService, name: str) -> None:
    """Revoke a key. Its token and its sessions stop working at once."""
    service.revoke_key(name)
