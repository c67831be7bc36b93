"""Keys to the service, and the sessions that stand in for them in a browser.

Only digests are stored. A token is 256 random bits, so a slow hash would add nothing.
"""

import hashlib
import hmac
import secrets
from dataclasses import dataclass

import sqlalchemy as sa

from tuner.engine.values import Json
from tuner.errors import ConflictError, InputError, NotFoundError
from tuner.store.database import Database
from tuner.store.idempotency import KeyedRequest
from tuner.store.schema import Now, keys, sessions
from tuner.utils.access import ANYONE, TOKEN_HOLDER, Person, Role, check_name

SESSION_SECONDS = 14 * 24 * 3600

_SHOWN = keys.c["name", "role", "created_at"]
_IS_LIVE = keys.c.revoked_at.is_(None)
# These run at every request, and building a statement costs more than running it.
_ANY_KEY = sa.select(keys.c.id).limit(1)
_KEY = sa.select(*keys.c["id", "name", "role"]).where(
    keys.c.digest == sa.bindparam("digest"), _IS_LIVE
)
_SESSION = (
    sa.select(sessions.c.key_id, *keys.c["name", "role"])
    .outerjoin(keys)
    .where(sessions.c.digest.in_([sa.bindparam("plain"), sa.bindparam("signed")]))
    .where(sessions.c.expires_at > Now(), _IS_LIVE)
)


def add_key(db: Database, name: str, role: Role, retry_key: str | None = None) -> tuple[Json, str]:
    """Make a key, and return its row and its token, which cannot be had again."""
    check_name(name)
    if name == TOKEN_HOLDER.name:
        raise InputError(f"The name {name} is that of the service's own token.")
    token = f"tuner_{secrets.token_urlsafe(32)}"
    with db.exclusive() as connection:
        if KeyedRequest(retry_key, f"key {name}", f"add {role}").is_repeat(connection):
            raise ConflictError(
                f"This request has made the key {name!r} already, and its token cannot be shown "
                "again. If the token was lost, revoke the key and make a new one."
            )
        if connection.scalar(sa.select(keys.c.id).filter_by(name=name).where(_IS_LIVE)):
            raise ConflictError(f"There is a key {name!r} already. To replace it, revoke it first.")
        added = keys.insert().values(name=name, role=role, digest=_digest(token), created_at=Now())
        return connection.execute(added.returning(*_SHOWN)).one()._asdict(), token


def list_keys(db: Database) -> list[Json]:
    query = sa.select(*_SHOWN).where(_IS_LIVE).order_by(keys.c.id)
    with db.read() as connection:
        return [row._asdict() for row in connection.execute(query)]


def revoke_key(db: Database, name: str, retry_key: str | None = None) -> None:
    """Revoke a key, and with it the sessions that it began."""
    revoke = keys.update().filter_by(name=name).where(_IS_LIVE).values(revoked_at=Now())
    with db.exclusive() as connection:
        if KeyedRequest(retry_key, f"key {name}", "revoke").is_repeat(connection):
            return
        if not connection.execute(revoke).rowcount:
            raise NotFoundError(f"There is no key {name!r}.")


@dataclass
class Access:
    """Finds out who holds a token, or the cookie of a session in the dashboard.

    It asks the database each time, so that a new or revoked key counts at once. The digest of a
    session that TUNER_TOKEN began depends on that token, so changing the token ends the session.
    """

    db: Database
    service_token: str | None
    _has_had_keys: bool = False

    def is_locked(self) -> bool:
        """Return whether callers need a key, as they do for good once one has been made."""
        if self.service_token is None and not self._has_had_keys:
            with self.db.read() as connection:
                if connection.scalar(_ANY_KEY) is not None:
                    self._has_had_keys = True
        return self.service_token is not None or self._has_had_keys

    def person(self, token: str | None, cookie: str | None) -> Person | None:
        """Return the sender of a request, or None if a valid key is needed and missing."""
        if not self.is_locked():
            return ANYONE
        if token is None:
            return self._in_session(cookie) if cookie else None
        if self._is_service_token(token):
            return TOKEN_HOLDER
        with self.db.read() as connection:
            key = connection.execute(_KEY, {"digest": _digest(token)}).first()
        return Person(key.name, key.role) if key else None

    def _is_service_token(self, token: str) -> bool:
        own = self.service_token
        return own is not None and hmac.compare_digest(_digest(token), _digest(own))

    def begin_session(self, token: str) -> str | None:
        """Start a session and return its cookie, or return None if the token is wrong."""
        cookie = secrets.token_urlsafe(32)
        digests = self._digests(cookie)
        if self._is_service_token(token):
            row = {"digest": digests["signed"], "key_id": None}
        else:
            with self.db.read() as connection:
                if not (key := connection.execute(_KEY, {"digest": _digest(token)}).first()):
                    return None
            row = {"digest": digests["plain"], "key_id": key.id}
        with self.db.write() as connection:
            connection.execute(sessions.delete().where(sessions.c.expires_at < Now()))
            connection.execute(sessions.insert().values(**row, expires_at=Now() + SESSION_SECONDS))
        return cookie

    def _in_session(self, cookie: str) -> Person | None:
        with self.db.read() as connection:
            found = connection.execute(_SESSION, self._digests(cookie)).first()
        if found is None:
            return None
        return Person(found.name, found.role) if found.key_id else TOKEN_HOLDER

    def end_session(self, cookie: str) -> None:
        with self.db.write() as connection:
            ours = sessions.c.digest.in_(self._digests(cookie).values())
            connection.execute(sessions.delete().where(ours))

    def _digests(self, cookie: str) -> dict[str, str]:
        signed = hmac.new(_bytes(self.service_token or ""), _bytes(cookie), "sha256").hexdigest()
        return {"plain": _digest(cookie), "signed": signed}


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _digest(secret: str) -> str:
    return hashlib.sha256(_bytes(secret)).hexdigest()
