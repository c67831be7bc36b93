"""Published models: names that stand for one job's model after another.

A release has its own copy of the model, so that giving its job more trials changes nothing for the
programs that call the name. Names that differ only in case are one name, spelt as it was first.
"""

import unicodedata
from dataclasses import dataclass, fields

import sqlalchemy as sa

from tuner.errors import ConflictError, NotFoundError
from tuner.store.database import Database
from tuner.store.idempotency import KeyedRequest
from tuner.store.rows import Condition, find_job
from tuner.store.schema import Now, jobs, model_parts, release_parts, releases
from tuner.utils.access import Person, check_name


@dataclass(frozen=True)
class Release:
    """One job's model, as it was when it was published under a name."""

    id: int
    name: str
    job_id: int
    model_version: int
    published_by: str | None
    published_at: float
    withdrawn_at: float | None


UNPUBLISHED = 0
"""As the expected release of a name, this says that the name should not be in use yet."""

_LOOK_AGAIN = "Nothing was changed. Look at the published models again first."
_ALL = sa.select(*(releases.c[each.name] for each in fields(Release))).order_by(releases.c.id)
_STANDS = releases.c.withdrawn_at.is_(None)
_CURRENT = sa.select(sa.func.max(releases.c.id)).where(_STANDS).group_by(releases.c.name)
_CURRENT_OF_NAME = sa.select(sa.func.max(releases.c.id)).where(
    _STANDS, releases.c.name == sa.bindparam("name")
)


def publish(
    db: Database,
    name: str,
    job_id: int,
    person: Person,
    expected_release: int | None = None,
    retry_key: str | None = None,
) -> None:
    """Let the name stand for the job's model. The same model again changes nothing."""
    check_name(name)
    with db.exclusive() as connection:
        if _is_repeat(connection, name, retry_key, f"publish {job_id}"):
            return
        job, history = find_job(connection, job_id, lock=True), _find_named(connection, name)
        person.check_may_change(f"Job {job_id}", job.started_by)
        if history:
            _check_may_change(history, person)
        _check_expected(name, history, expected_release)
        for current in _standing(history)[-1:]:
            if (current.job_id, current.model_version) == (job_id, job.model_version):
                return
        added = releases.insert().values(
            name=history[0].name if history else name,
            job_id=job_id,
            model_version=job.model_version,
            published_by=person.name,
            published_at=Now(),
        )
        release_id = connection.scalars(added.returning(releases.c.id)).one()
        parts = sa.select(sa.literal(release_id), model_parts.c.part, model_parts.c.content)
        copy = release_parts.insert().from_select(
            ["whole_id", "part", "content"], parts.where(model_parts.c.whole_id == job_id)
        )
        if not connection.execute(copy.returning(release_parts.c.part)).all():
            raise ConflictError(f"Job {job_id} has no model to publish.")


def roll_back(
    db: Database,
    name: str,
    person: Person,
    expected_release: int | None = None,
    to_release: int | None = None,
    retry_key: str | None = None,
) -> None:
    """Withdraw the name's release, so that it stands for the one before.

    It is refused unless those two are `expected_release` and `to_release`, where these are given.
    The one before can change by itself, because deleting a job withdraws its releases.
    """
    with db.exclusive() as connection:
        history = _history(connection, name)
        if _is_repeat(connection, name, retry_key, "rollback"):
            return
        _check_may_change(history, person)
        _check_expected(name, history, expected_release)
        *earlier, current = _standing(history)
        if not earlier:
            raise ConflictError(f"{name!r} has no earlier model to go back to.")
        if to_release not in (None, earlier[-1].id):
            raise ConflictError(
                f"{name!r} would now go back to {_described(earlier[-1])}, but you expected "
                f"release {to_release}. {_LOOK_AGAIN}"
            )
        _withdraw(connection, releases.c.id == current.id)


def unpublish(
    db: Database,
    name: str,
    person: Person,
    expected_release: int | None = None,
    retry_key: str | None = None,
) -> None:
    """Remove the name and all its releases."""
    with db.exclusive() as connection:
        if _is_repeat(connection, name, retry_key, "unpublish"):
            return
        history = _history(connection, name)
        _check_may_change(history, person)
        _check_expected(name, history, expected_release)
        connection.execute(releases.delete().where(_named(history[0].name)))


def histories(db: Database, name: str | None = None) -> dict[str, list[Release]]:
    """Return the releases of one name or of all, by name and oldest first."""
    with db.read() as connection:
        found = _find(connection) if name is None else _history(connection, name)
    by_name: dict[str, list[Release]] = {}
    for release in found:
        by_name.setdefault(release.name, []).append(release)
    return dict(sorted(by_name.items()))


def current_release(db: Database, name: str) -> int:
    """Return the id of the release that a name stands for. No id is ever used again."""
    with db.read() as connection:
        release_id: int | None = connection.scalar(_CURRENT_OF_NAME, {"name": name})
        return release_id or _standing(_history(connection, name))[-1].id


def published_names(db: Database) -> dict[int, list[str]]:
    """Return, for each job, the names that now stand for one of its models."""
    names: dict[int, list[str]] = {}
    with db.read() as connection:
        for release in _find(connection, releases.c.id.in_(_CURRENT)):
            names.setdefault(release.job_id, []).append(release.name)
    return names


def outdated_names(db: Database) -> set[str]:
    """Return the names that stand for a model which its job has since replaced."""
    query = sa.select(releases.c.name).join(jobs, jobs.c.id == releases.c.job_id)
    is_outdated = releases.c.model_version != jobs.c.model_version
    with db.read() as connection:
        return set(connection.scalars(query.where(releases.c.id.in_(_CURRENT), is_outdated)))


def withdraw_releases_of(connection: sa.Connection, job_id: int) -> None:
    """Withdraw the releases of a job that is being deleted, or refuse if one is current."""
    of_the_job = releases.c.job_id == job_id
    for release in _find(connection, of_the_job, releases.c.id.in_(_CURRENT)):
        raise ConflictError(
            f"Job {job_id} is published as {release.name!r}. Publish another job under that name, "
            "or unpublish it, first."
        )
    _withdraw(connection, of_the_job & _STANDS)


def _named(name: str) -> Condition:
    return releases.c.name == name


def _find(connection: sa.Connection, *conditions: Condition) -> list[Release]:
    return [Release(*row) for row in connection.execute(_ALL.where(*conditions))]


def _find_named(connection: sa.Connection, name: str) -> list[Release]:
    """Find a name's releases. The exact spelling comes first: an older database may have both."""
    if exact := _find(connection, _named(name)):
        return exact
    names = sorted(connection.scalars(sa.select(releases.c.name).distinct()))
    alike = [each for each in names if _caseless(each) == _caseless(name)]
    return _find(connection, _named(alike[0])) if alike else []


def _caseless(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _history(connection: sa.Connection, name: str) -> list[Release]:
    if not (found := _find_named(connection, name)):
        raise NotFoundError(f"No model is published as {name!r}.")
    return found


def _standing(history: list[Release]) -> list[Release]:
    return [release for release in history if release.withdrawn_at is None]


def _check_may_change(history: list[Release], person: Person) -> None:
    """Check the person against the name's owner, who is whoever first used it."""
    person.check_may_change(f"The name {history[0].name!r}", history[0].published_by)


def _is_repeat(connection: sa.Connection, name: str, retry_key: str | None, content: str) -> bool:
    # The expected releases are no part of the content: a caller may look them up again to retry.
    return KeyedRequest(retry_key, f"model {name}", content).is_repeat(connection)


def _check_expected(name: str, history: list[Release], expected: int | None) -> None:
    """Refuse a change by someone who last saw the name stand for another release, or for none."""
    current = _standing(history)[-1] if history else None
    if expected is None or expected == (current.id if current else UNPUBLISHED):
        return
    now = f"stands for {_described(current)}" if current else "is not published"
    then = "it to be unpublished" if expected == UNPUBLISHED else f"release {expected}"
    raise ConflictError(f"{name!r} now {now}, but you expected {then}. {_LOOK_AGAIN}")


def _described(release: Release) -> str:
    return f"release {release.id} (job {release.job_id})"


def _withdraw(connection: sa.Connection, which: Condition) -> None:
    ids = sa.select(releases.c.id).where(which)
    connection.execute(release_parts.delete().where(release_parts.c.whole_id.in_(ids)))
    connection.execute(releases.update().where(which).values(withdrawn_at=Now()))
