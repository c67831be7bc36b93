"""Whose turn it is in the queue.

The person whose jobs have run least goes first. Someone who comes new starts level with that
person, so that a night's idleness earns no morning of precedence. A person's own jobs go by their
priority, and then by which has waited longest for a turn.

A turn counts in full from its start, even if its job ends sooner. So the order of the waiting jobs
does not depend on when a turn will end, and the job in place 1 is the one that goes next.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import sqlalchemy as sa

from tuner.store.database import Database
from tuner.store.records import JobStatus, is_lapsed
from tuner.store.schema import Now, jobs, shares

TURN_SECONDS = 8.0
"""How long a job searches, at least, before it gives way."""

_PERSON = sa.func.coalesce(jobs.c.started_by, "")
_IN_QUEUE = (
    sa.select(
        *jobs.c["id", "status", "priority", "turn_at", "owner", "lease_until"],
        _PERSON,
        sa.func.coalesce(shares.c.seconds, 0.0),
        Now(),
    )
    .outerjoin(shares, shares.c.person == _PERSON)
    .where(jobs.c.is_submitted, jobs.c.status.in_(["queued", "running"]))
)


class QueueEntry(NamedTuple):
    """A job in the queue, waiting or running."""

    id: int
    status: JobStatus
    priority: int
    turn_at: float | None
    owner: str | None
    lease_until: float | None
    person: str
    share: float
    """The seconds of its person's ended turns."""
    now: float

    @property
    def is_free(self) -> bool:
        """Whether it waits, or its worker has died."""
        return self.status == "queued" or is_lapsed(self.owner, self.lease_until, self.now)


def fair_order(entries: list[QueueEntry], *, only_free: bool = False) -> list[QueueEntry]:
    """Sort jobs into the order in which they deserve a worker, if each takes one turn."""
    served, ahead, keyed = _served(entries), Counter[str](), []
    entries = [entry for entry in entries if entry.is_free or not only_free]
    for entry in sorted(entries, key=lambda each: (-each.priority, each.turn_at or 0, each.id)):
        due = served[entry.person] + TURN_SECONDS * ahead[entry.person]
        keyed.append(((due, entry.turn_at or 0, entry.id), entry))
        ahead[entry.person] += 1
    return [entry for _, entry in sorted(keyed)]


def read_queue(db: Database) -> list[QueueEntry]:
    """Return the waiting and running jobs in the order in which they deserve a worker."""
    with db.read() as connection:
        return fair_order(_entries(connection))


def next_in_line(db: Database) -> list[QueueEntry]:
    """Return the jobs that a worker could take, in the order in which it would take them."""
    with db.read() as connection:
        return fair_order(_entries(connection), only_free=True)


def queue_places(db: Database) -> dict[int, int]:
    """Return each waiting job's place in the queue, counted from 1."""
    return {entry.id: place for place, entry in enumerate(next_in_line(db), 1)}


def should_give_way(queue: list[QueueEntry], job_id: int) -> bool:
    """Return whether a running job is not among those that most deserve the busy workers."""
    ids = [entry.id for entry in queue]
    return job_id in ids[sum(not entry.is_free for entry in queue) :]


def record_usage(db: Database, person: str | None, seconds: float) -> None:
    """Add the seconds of a turn to the time that a person's jobs have had."""
    charged = shares.update().filter_by(person=person or "")
    with db.write() as connection:
        connection.execute(charged.values(seconds=shares.c.seconds + max(seconds, TURN_SECONDS)))


def join_queue(connection: sa.Connection, person: str | None) -> None:
    """Start a person who has no job in the queue level with whoever has had least time.

    Call it in an exclusive transaction, before the person's job is queued.
    """
    served, person = _served(_entries(connection)), person or ""
    if person not in served:
        connection.execute(shares.delete().filter_by(person=person))
        level = min(served.values(), default=0.0)
        connection.execute(shares.insert().values(person=person, seconds=level))


def _entries(connection: sa.Connection) -> list[QueueEntry]:
    """Read the queue, without the jobs that run out of turn and so will not give way."""
    entries = map(QueueEntry._make, connection.execute(_IN_QUEUE))
    return [entry for entry in entries if entry.turn_at is not None or entry.is_free]


def _served(entries: Iterable[QueueEntry]) -> dict[str, float]:
    """Return the seconds that each person's jobs have had, with the turns that are under way."""
    served: dict[str, float] = {}
    for entry in entries:
        so_far = entry.now - (entry.turn_at or entry.now)
        under_way = 0.0 if entry.is_free else max(so_far, TURN_SECONDS)
        served[entry.person] = served.get(entry.person, entry.share) + under_way
    return served
