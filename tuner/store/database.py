"""Opening a database, bringing its schema up to date, and transactions on it."""

import os
import re
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import sqlalchemy as sa

from tuner.errors import InputError, NoDatabaseError, StoreError
from tuner.store.schema import REVISION, metadata, version
from tuner.store.sqlite import Sqlite
from tuner.utils.forks import fork_safe

if TYPE_CHECKING:
    from tuner.store.postgres import Postgres

_migration_lock = fork_safe(threading.Lock())  # Alembic keeps its context in module globals
_QUERY = re.compile(r"\?\w+=(?![^&]*@[^&@]*/)")  # but not within a password, before the host
_NOT_A_PATH = re.compile(r"(?i)\bpassword\s*=|^postgres[\w+]*:")
_backends: "weakref.WeakSet[Sqlite | Postgres]" = weakref.WeakSet()


def database_url(target: str | os.PathLike[str]) -> sa.URL:
    """Return the SQLAlchemy URL for a path, or for a URL as people and hosts write it."""
    text = os.fspath(target)
    if "://" not in text and _NOT_A_PATH.search(text):  # or its password would name a new file
        raise InputError("Write a Postgres database as postgresql://USER:PASSWORD@HOST/NAME.")
    try:
        url = _parse_url(text) if "://" in text else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("The database URL cannot be read.") from None  # it may hold a password
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise InputError(f"The database must be SQLite or Postgres, not {backend}.")
    if url.database in (None, "", ":memory:"):
        raise InputError("An SQLite database needs the path of a file.")
    return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))


def _parse_url(text: str) -> sa.URL:
    """Parse a URL whose password may hold `@`.

    SQLAlchemy ends a password at its first `@` and shows the rest as the host, but people mean the
    last `@` before the query.
    """
    if text.startswith("sqlite"):
        return sa.make_url(text)
    scheme, _, rest = text.partition("://")
    query_start = found.start() if (found := _QUERY.search(rest)) else len(rest)
    login, at, place = rest[:query_start].rpartition("@")
    query = rest[query_start:].replace("@", "%40")
    return sa.make_url(f"{scheme}://{quote(login, safe=':%')}{at}{place}{query}")


def sqlite_file(target: str | os.PathLike[str]) -> Path | None:
    """Return the path of an SQLite database, or None for Postgres."""
    url = database_url(target)
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


class Database:
    """An open database with the newest schema. Its transactions are for this package alone."""

    def __init__(self, target: str | os.PathLike[str]) -> None:
        self._backend = _backend(database_url(target))
        self.label, self.engine = self._backend.label, self._backend.engine
        _backends.add(self._backend)
        weakref.finalize(self, self.engine.dispose)
        self._migrate()

    def is_same_as(self, other: "Database") -> bool:
        return self.engine.url == other.engine.url

    def check(self) -> None:
        """Raise `StoreError` unless the database answers."""
        with self.read() as connection:
            connection.execute(sa.select(1))

    def read(self) -> AbstractContextManager[sa.Connection]:
        """Begin a transaction that sees one moment, and neither waits for writers nor blocks."""
        return self._transaction(write=False)

    def write(self, is_durable: bool = True) -> AbstractContextManager[sa.Connection]:
        """Begin a transaction that may write. On Postgres, lock the rows that it reads first.

        Unless it `is_durable`, SQLite does not wait for the disk until the next one that is.
        """
        return self._transaction(write=True, is_durable=is_durable)

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """Begin a write that no other exclusive one overlaps, to find a row or else add it."""
        with self.write() as connection:
            self._backend.exclude_others(connection)
            yield connection

    @contextmanager
    def _transaction(self, *, write: bool, is_durable: bool = True) -> Iterator[sa.Connection]:
        try:
            with self._backend.begin(write=write, is_durable=is_durable) as connection:
                yield connection
                try:
                    connection.commit()
                except BaseException:
                    connection.invalidate()  # or the pool would get it back in mid-transaction
                    raise
        except (sa.exc.IntegrityError, sa.exc.DataError):
            raise
        except (KeyboardInterrupt, sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            if _is_from_ctrl_c(error):
                self.engine.dispose()  # the pool may hold a connection that is in mid-statement
                raise KeyboardInterrupt from None
            reason = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreError(f"Cannot use the database {self.label}: {reason}") from None

    def _migrate(self) -> None:
        with self.read() as connection:
            if _stored_revision(connection) == REVISION:
                return
        with _migration_lock, self.exclusive() as connection:
            if (stored := _stored_revision(connection)) is None:
                metadata.create_all(connection)  # loading Alembic would slow a first run
                connection.execute(version.insert().values(version_num=REVISION))
            elif stored > REVISION:
                raise StoreError(
                    f"The database {self.label} is from a newer swarm-tuner. Upgrade this one."
                )
            else:
                from alembic import command, config

                attributes = {"connection": connection, "version_table": version.name}
                settings = config.Config(attributes=attributes)
                settings.set_main_option("script_location", "tuner.migrations:.")
                command.upgrade(settings, "head")


def existing_database(target: str | os.PathLike[str]) -> Database:
    """Open a database, or raise `NoDatabaseError` where that would create an SQLite file."""
    if (path := sqlite_file(target)) and not path.exists():
        raise NoDatabaseError(f"There is no database at {path}.")
    return Database(target)


def _backend(url: sa.URL) -> "Sqlite | Postgres":
    if url.get_backend_name() == "sqlite":
        return Sqlite(url)
    from tuner.store.postgres import Postgres  # its driver takes a while to load

    return Postgres(url)


def _is_from_ctrl_c(error: BaseException | None) -> bool:
    """Return whether Ctrl-C caused this error, as it can while the driver tidies up."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(version.name):
        return None
    return connection.scalar(sa.select(version))


def _forget_inherited_connections() -> None:
    for backend in _backends:
        backend.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_inherited_connections)
