"""Remembering requests by their Idempotency-Key, so that one that comes again changes nothing.

A request is looked up and remembered in the exclusive transaction that does its work. So two
copies of it cannot both act, and one that was refused is not remembered.
"""

from dataclasses import dataclass

import sqlalchemy as sa

from tuner.errors import ConflictError
from tuner.store.rows import lookup_key
from tuner.store.schema import Now, requests

REMEMBERED_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class KeyedRequest:
    """A request that changes something, with the Idempotency-Key that its caller may have sent."""

    key: str | None
    subject: str
    """What it changes or adds to, such as "job 3" or "datasets". Each subject has its own keys."""
    content: str
    """What it asks for. The same key with another content is a mistake of the caller's."""

    def earlier_result(self, connection: sa.Connection) -> int | None:
        """Return what `remember` stored if this request has been done already, or else None."""
        if not self.key:
            return None
        query = sa.select(requests).filter_by(**self._identity(self.key)).where(~_IS_FORGOTTEN)
        if (earlier := connection.execute(query).first()) is None:
            return None
        if earlier.digest not in (None, lookup_key("body", self.content)):
            raise ConflictError("This Idempotency-Key was used for a different request.")
        return int(earlier.result)

    def is_repeat(self, connection: sa.Connection) -> bool:
        """Return whether this request has been done already. If not, remember it as done."""
        if self.earlier_result(connection) is not None:
            return True
        self.remember(connection, 0)
        return False

    def remember(self, connection: sa.Connection, result: int) -> int:
        """Store and return the `result`, which is the id of what the request made."""
        if self.key:
            connection.execute(requests.delete().where(_IS_FORGOTTEN))
            done = {
                "digest": lookup_key("body", self.content),
                "result": result,
                "created_at": Now(),
            }
            connection.execute(requests.insert().values(**self._identity(self.key), **done))
        return result

    def _identity(self, key: str) -> dict[str, str]:
        # Digests, because both may hold a caller's text of any length.
        return {"subject": lookup_key("subject", self.subject), "key": lookup_key("request", key)}


# In a subquery the clock is read once, and so Postgres can use the index.
_IS_FORGOTTEN = requests.c.created_at < sa.select(Now() - REMEMBERED_SECONDS).scalar_subquery()
