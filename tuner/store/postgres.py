"""What is particular to Postgres, with or without PgBouncer in front of it."""

import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg
import sqlalchemy as sa

from tuner.errors import InputError, StoreError
from tuner.threads import repeat

_EXCLUSIVE_LOCK = 0x74756E6572  # "tuner"
_CONNECT_SECONDS = 5
_SUSPICIOUS_SECONDS = 1.5
_ANSWER_SECONDS = 3
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_BEGIN_WRITE = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'"
"""A frozen process must not keep a job's row locked against its successor."""


class Postgres:
    """It keeps no state in a session, because PgBouncer lends one for a transaction only."""

    def __init__(self, url: sa.URL) -> None:
        # Built from parts, because a URL's query may hold a password too.
        self.label = f"{url.database} on {url.host or 'localhost'}"
        # Without the encoding, an SQL_ASCII database would answer in bytes.
        defaults = {"connect_timeout": str(_CONNECT_SECONDS), "client_encoding": "utf8"}
        self.engine = sa.create_engine(
            url.update_query_dict({**defaults, **url.query}),
            connect_args={"prepare_threshold": None},
            isolation_level="AUTOCOMMIT",  # so that the driver leaves the BEGIN to us
            pool_size=10,
            max_overflow=10,
        )
        self._watchdog = _Watchdog(self.engine, self.label)

    @contextmanager
    def begin(self, *, write: bool, is_durable: bool) -> Iterator[sa.Connection]:
        """A write is always durable: clients would outlive a crash and remember what was lost."""
        try:
            statement = _BEGIN_WRITE if write else _BEGIN_READ
            with self._watchdog.watching(), self._begun(statement) as connection:
                yield connection
        except sa.exc.DataError as error:
            if not isinstance(error.orig, psycopg.errors.UntranslatableCharacter):
                raise
            raise InputError(
                f"The encoding of the database {self.label} cannot hold some of this text. "
                "A database in UTF8 can."
            ) from None

    def _begun(self, statement: str, may_retry: bool = True) -> sa.Connection:
        """The BEGIN also finds a connection that has died in the pool, which saves a ping."""
        connection = self.engine.connect()
        try:
            connection.exec_driver_sql(statement)
        except BaseException as error:
            connection.close()
            if may_retry and isinstance(error, sa.exc.DBAPIError) and error.connection_invalidated:
                return self._begun(statement, may_retry=False)
            raise
        return connection

    def exclude_others(self, connection: sa.Connection) -> None:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_EXCLUSIVE_LOCK)))

    def after_fork(self) -> None:
        self.engine.dispose(close=False)
        self._watchdog.start()


class _Watchdog:
    """Ends the waits on a server that is frozen, or cut off without a word.

    No timeout on a statement would do: the server enforces those, and a slow statement may be
    honest. So while a transaction is slow, a new connection asks whether the server still answers.
    """

    def __init__(self, engine: sa.Engine, label: str) -> None:
        self._label = label
        self._options = engine.dialect.create_connect_args(engine.url)[1]
        self._sockets: weakref.WeakKeyDictionary[psycopg.Connection, socket.socket]
        self.start()
        sa.event.listen(engine, "do_connect", lambda *_: self._check())
        sa.event.listen(engine, "connect", self._add)
        sa.event.listen(engine, "close", self._remove)

    def start(self) -> None:
        self._sockets = weakref.WeakKeyDictionary()
        self._began: dict[object, float] = {}
        self._is_frozen = False
        repeat(0.5, self._look)

    @contextmanager
    def watching(self) -> Iterator[None]:
        self._check()
        self._began[transaction := object()] = time.monotonic()
        try:
            yield
        except sa.exc.OperationalError:
            self._check()  # for the true reason, if it was we who cut the connection
            raise
        finally:
            self._began.pop(transaction, None)

    def _check(self) -> None:
        if self._is_frozen:
            raise StoreError(f"Cannot use the database {self._label}: it does not answer")

    def _add(self, connection: psycopg.Connection, _: object) -> None:
        self._sockets[connection] = copy = _socket_of(connection)
        weakref.finalize(connection, copy.close)

    def _remove(self, connection: psycopg.Connection, _: object) -> None:
        if copy := self._sockets.pop(connection, None):
            copy.close()

    def _look(self) -> bool:
        now = time.monotonic()
        if (
            self._is_frozen
            or now - min(self._began.copy().values(), default=now) > _SUSPICIOUS_SECONDS
        ):
            self._is_frozen = not self._answers()
        if self._is_frozen:
            for reference in self._sockets.keyrefs():
                if (connection := reference()) and (copy := self._sockets.get(connection)):
                    _cut(copy)
        return True

    def _answers(self) -> bool:
        """A refusal is an answer too."""
        began = time.monotonic()
        options = {**self._options, "connect_timeout": _ANSWER_SECONDS, "autocommit": True}
        try:
            with psycopg.connect(**options) as connection, _socket_of(connection) as copy:
                # PgBouncer takes a connection whatever has become of its server.
                timer = threading.Timer(_ANSWER_SECONDS, _cut, [copy])
                timer.daemon = True
                timer.start()
                try:
                    connection.execute("SELECT 1")
                finally:
                    timer.cancel()
        except psycopg.Error:
            return time.monotonic() - began < _ANSWER_SECONDS - 1
        return True


def _socket_of(connection: psycopg.Connection) -> socket.socket:
    """A copy, which cannot come to mean another file when the connection closes."""
    return socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)


def _cut(copy: socket.socket) -> None:
    with suppress(OSError):
        copy.shutdown(socket.SHUT_RDWR)
