"""Keys, as the REST API returns them."""

from datetime import datetime

from pydantic import BaseModel, Field

from tuner.store import keys
from tuner.store.database import Database
from tuner.utils.access import Role


class KeyView(BaseModel):
    name: str
    role: Role
    created_at: datetime


class NewKeyView(KeyView):
    token: str = Field(description="It is not stored, so it is shown only this once.")


def add_key(db: Database, name: str, role: Role, retry_key: str | None = None) -> NewKeyView:
    key, token = keys.add_key(db, name, role, retry_key)
    return NewKeyView(**vars(key), token=token)


def key_views(db: Database) -> list[KeyView]:
    return [KeyView(**vars(key)) for key in keys.list_keys(db)]
