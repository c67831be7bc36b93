"""Routes for keys."""

from fastapi import APIRouter, Depends

from tuner.errors import ForbiddenError, blaming
from tuner.jobs import keys
from tuner.jobs.views import Page
from tuner.store.keys import revoke_key
from tuner.tuning.settings import Request
from tuner.utils.access import Person, Role

from .parameters import Caller, Db, RetryKey

router = APIRouter(tags=["keys"])


async def _check_is_admin(caller: Caller) -> None:
    if not caller.is_admin:
        raise ForbiddenError("Only an admin may see or change the keys.")


FOR_ADMINS = [Depends(_check_is_admin)]


class KeyRequest(Request):
    name: str
    role: Role = "member"


@router.get("/me")
def whose_key(caller: Caller) -> Person:
    """The name and the role of the caller's key."""
    return caller


@router.get("/keys", dependencies=FOR_ADMINS)
def list_keys(db: Db) -> Page[keys.KeyView]:
    return Page(items=keys.key_views(db))


@router.post("/keys", status_code=201, dependencies=FOR_ADMINS)
def add_key(db: Db, request: KeyRequest, retry_key: RetryKey) -> keys.NewKeyView:
    """From the first key on, every call needs one."""
    with blaming("name"):
        return keys.add_key(db, request.name, request.role, retry_key)


@router.delete("/keys/{name}", status_code=204, dependencies=FOR_ADMINS)
def revoke(db: Db, name: str, retry_key: RetryKey) -> None:
    """Its token and its sessions stop working at once."""
    revoke_key(db, name, retry_key)
