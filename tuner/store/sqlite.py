"""What is particular to SQLite."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import sqlalchemy as sa

from tuner.utils.forks import fork_safe

_BUSY_SECONDS = 120
"""How long a writer waits for the lock, which a large upload holds for a while."""
# Closing a file drops every lock that this process has on it.
_creation_lock = fork_safe(threading.Lock())


class Sqlite:
    """The engine and the transactions of an SQLite database."""

    def __init__(self, url: sa.URL) -> None:
        self.label = url.database
        # It will hold users' tables, and SQLite gives its journals the same permissions. Where it
        # exists or cannot be made, opening it tells the rest.
        with _creation_lock, suppress(OSError):
            Path(url.database or "").resolve().touch(0o600, exist_ok=False)
        options = {"timeout": _BUSY_SECONDS, "isolation_level": None}  # we send BEGIN ourselves
        self.engine = sa.create_engine(url, connect_args=options, max_overflow=-1)
        sa.event.listen(self.engine, "connect", _prepare)
        # SQLite's writers poll for its lock. Those of one process can queue here instead.
        # A child that is forked in mid-write would find the file locked for ever.
        self._writer = fork_safe(threading.Lock(), is_waited_for=True)

    @contextmanager
    def begin(self, *, write: bool, is_durable: bool) -> Iterator[sa.Connection]:
        with self._writer if write else nullcontext(), self.engine.connect() as connection:
            if write and connection.info.get("is_durable") != is_durable:
                connection.info.pop("is_durable", None)  # Ctrl-C may strike before it is known
                level = "FULL" if is_durable else "NORMAL"
                connection.exec_driver_sql(f"PRAGMA synchronous = {level}")
                connection.info["is_durable"] = is_durable
            # A plain BEGIN would let two writers read the same row before either has the lock.
            connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
            yield connection

    def exclude_others(self, connection: sa.Connection) -> None:
        """Do nothing, since every write to SQLite excludes all others already."""

    def after_fork(self) -> None:
        self.engine.dispose(close=False)


def _prepare(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
        from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

        # The switch to WAL ignores the busy timeout.
        patience, pause = stop_after_delay(_BUSY_SECONDS), wait_fixed(0.01)
        retrying = Retrying(
            stop=patience, wait=pause, retry=retry_if_exception(_is_busy), reraise=True
        )
        retrying(connection.execute, "PRAGMA journal_mode = WAL")


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
