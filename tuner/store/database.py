"""Opening a database, bringing its schema up to date, and transactions on it."""

import os
import re
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

import sqlalchemy as sa
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from tuner.errors import InputError, NotFoundError, StoreError
from tuner.store.schema import REVISION, VERSION_TABLE

if TYPE_CHECKING:
    import psycopg

_BUSY_SECONDS = 120
"""How long a writer waits for SQLite's lock, which a large upload holds for a while."""
_EXCLUSIVE_LOCK = 0x74756E6572  # "tuner"
_migration_lock = threading.Lock()  # Alembic keeps its context in module globals
_creation_lock = threading.Lock()  # closing a file drops every lock that this process has on it
_QUERY = re.compile(r"\?\w+=(?![^&]*@[^&@]*/)")  # but not within a password, before the host
_NOT_A_PATH = re.compile(r"(?i)\bpassword\s*=|^postgres[\w+]*:")
_engines: weakref.WeakSet[sa.Engine] = weakref.WeakSet()


def database_url(target: str | os.PathLike[str]) -> sa.URL:
    """The URL for a path, or for a URL as people and hosting services write it."""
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
    """SQLAlchemy ends a password at its first `@` and shows the rest as the host. People mean the
    last before the query."""
    if text.startswith("sqlite"):
        return sa.make_url(text)
    scheme, _, rest = text.partition("://")
    query_start = found.start() if (found := _QUERY.search(rest)) else len(rest)
    login, at, place = rest[:query_start].rpartition("@")
    query = rest[query_start:].replace("@", "%40")
    return sa.make_url(f"{scheme}://{quote(login, safe=':%')}{at}{place}{query}")


def sqlite_file(target: str | os.PathLike[str]) -> Path | None:
    url = database_url(target)
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


class Database:
    """An open database with the newest schema. Its transactions are for this package alone."""

    def __init__(self, target: str | os.PathLike[str]) -> None:
        url = database_url(target)
        self._is_sqlite = url.get_backend_name() == "sqlite"
        # Built from parts, because a URL's query may hold a password too.
        self.label = (
            url.database if self._is_sqlite else f"{url.database} on {url.host or 'localhost'}"
        )
        self.engine = _sqlite_engine(url) if self._is_sqlite else _postgres_engine(url)
        _engines.add(self.engine)
        weakref.finalize(self, self.engine.dispose)
        # SQLite's writers poll for its lock. Those of one process can queue here instead.
        self._sqlite_writer = threading.Lock()
        self._migrate()

    def check(self) -> None:
        """Raise `StoreError` unless it answers."""
        with self.read() as connection:
            connection.execute(sa.select(1))

    def read(self) -> AbstractContextManager[sa.Connection]:
        """A transaction that sees one moment, and neither waits for writers nor holds them up."""
        return self._transaction(_begin_reading if self._is_sqlite else _take_a_snapshot)

    @contextmanager
    def write(self, is_durable: bool = True) -> Iterator[sa.Connection]:
        """A transaction that may write. On Postgres, lock the rows that it reads first.

        Unless it `is_durable`, SQLite does not wait for the disk until the next that is. Postgres
        always does, since its clients would outlive its crash and remember what it had lost.
        """
        if self._is_sqlite:
            # A plain BEGIN would let two writers read the same row before either has the lock.
            begin = partial(_begin_writing, is_durable=is_durable)
            with self._sqlite_writer, self._transaction(begin) as connection:
                yield connection
        else:
            with self._transaction(lambda connection: None) as connection:
                yield connection

    @contextmanager
    def exclusive(self) -> Iterator[sa.Connection]:
        """A write that no other exclusive one overlaps, for "find it or else create it"."""
        with self.write() as connection:
            if not self._is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_EXCLUSIVE_LOCK)))
            yield connection

    @contextmanager
    def _transaction(self, begin: Callable[[sa.Connection], object]) -> Iterator[sa.Connection]:
        try:
            with self.engine.connect() as connection:
                begin(connection)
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
        from alembic import command
        from alembic.config import Config

        with _migration_lock, self.exclusive() as connection:
            if (_stored_revision(connection) or "") > REVISION:
                raise StoreError(
                    f"The database {self.label} is from a newer swarm-tuner. Upgrade this one."
                )
            config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", "tuner.migrations:.")
            command.upgrade(config, "head")


def existing_database(target: str | os.PathLike[str]) -> Database:
    """For those who only look, and should leave no new file behind."""
    if (path := sqlite_file(target)) and not path.exists():
        raise NotFoundError(f"There is no database at {path}.")
    return Database(target)


def _begin_reading(connection: sa.Connection) -> None:
    connection.exec_driver_sql("BEGIN")


def _take_a_snapshot(connection: sa.Connection) -> None:
    connection.execution_options(isolation_level="REPEATABLE READ")


def _begin_writing(connection: sa.Connection, is_durable: bool) -> None:
    if connection.info.get("is_durable") != is_durable:
        connection.info.pop("is_durable", None)  # Ctrl-C may strike before it is known again
        connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if is_durable else 'NORMAL'}")
        connection.info["is_durable"] = is_durable
    connection.exec_driver_sql("BEGIN IMMEDIATE")


def _is_from_ctrl_c(error: BaseException | None) -> bool:
    """Tidying up after Ctrl-C can fail in the driver, whose error then hides it."""
    while error and not isinstance(error, KeyboardInterrupt):
        error = error.__context__
    return error is not None


def _stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return None
    return connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))


def _postgres_engine(url: sa.URL) -> sa.Engine:
    url = url.update_query_dict({"connect_timeout": "10", **url.query})
    engine = sa.create_engine(url, pool_pre_ping=True, pool_size=10, max_overflow=10)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: "psycopg.Connection", _: object) -> None:
        # A frozen process must not keep a job's row locked against the worker that takes over.
        connection.execute("SET idle_in_transaction_session_timeout = '30s'")
        connection.commit()

    return engine


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    # It will hold users' tables, and SQLite gives its journals the same permissions. Where it
    # exists or cannot be made, opening it tells the rest.
    with _creation_lock, suppress(OSError):
        Path(url.database or "").resolve().touch(0o600, exist_ok=False)
    options = {"timeout": _BUSY_SECONDS, "isolation_level": None}  # we send BEGIN ourselves
    engine = sa.create_engine(url, connect_args=options, max_overflow=-1)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        # The switch to WAL ignores the busy timeout.
        patience, pause = stop_after_delay(_BUSY_SECONDS), wait_fixed(0.01)
        retrying = Retrying(
            stop=patience, wait=pause, retry=retry_if_exception(_is_busy), reraise=True
        )
        retrying(connection.execute, "PRAGMA journal_mode = WAL")

    return engine


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _forget_inherited_connections() -> None:
    for engine in _engines:
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_inherited_connections)
