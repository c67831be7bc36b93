"""What is particular to Postgres, with or without PgBouncer in front of it.

The `Watchdog` ends the waits on a server that is frozen, or cut off without a word.

No timeout on a statement would do: the server enforces those, and a slow statement may be honest.
So once nothing has answered for a moment, a new connection asks whether the server is still there.

If that connection cannot log in, the server is frozen. But PgBouncer lets it log in whatever has
become of the server, and then a full pool and a frozen server are equally silent. Only time tells
them apart. So the transactions that have not begun, and have nothing to lose, give up first.
"""

import math
import os
import selectors
import socket
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import psycopg
import sqlalchemy as sa

from tuner.errors import InputError, StoreError
from tuner.utils.threads import repeat

_EXCLUSIVE_LOCK = 0x74756E6572  # "tuner"
_CONNECT_SECONDS = 5
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_BEGIN_WRITE = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'"
"""A frozen process must not keep a job's row locked against its successor."""

_LOOK_SECONDS = 0.5
_SUSPICIOUS_SECONDS = 1.5
_LOGIN_SECONDS = 3
_WAIT_VARIABLE, _DEFAULT_WAIT_SECONDS = "TUNER_DB_WAIT_SECONDS", 20
_WAITS_ONCE_BEGUN = 3
"""A transaction that has begun outlasts a silence so many times as long as one that has not."""


class Postgres:
    """The engine and the transactions of a Postgres database.

    It keeps no state in a session, because PgBouncer lends one for a transaction only.
    """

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
        self._watchdog = Watchdog(self.engine, self.label)

    @contextmanager
    def begin(self, *, write: bool, is_durable: bool) -> Iterator[sa.Connection]:
        """Begin a transaction.

        A write is always durable, since clients would outlive a crash and remember what was lost.
        """
        try:
            statement = _BEGIN_WRITE if write else _BEGIN_READ
            with (
                self._watchdog.watching(),
                self._begun(statement) as connection,
                self._watchdog.sparing(connection),
            ):
                yield connection
        except sa.exc.DataError as error:
            if not isinstance(error.orig, psycopg.errors.UntranslatableCharacter):
                raise
            raise InputError(
                f"The encoding of the database {self.label} cannot hold some of this text. "
                "A database in UTF8 can."
            ) from None

    def _begun(self, statement: str, may_retry: bool = True) -> sa.Connection:
        """Connect and send BEGIN, once more if the pool's connection turns out to be dead."""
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


class Watchdog:
    """Watches the transactions of one engine, and cuts their connections if the server is gone."""

    def __init__(self, engine: sa.Engine, label: str) -> None:
        self._label, self._wait_seconds = label, _wait_seconds()
        self._options = engine.dialect.create_connect_args(engine.url)[1]
        self._sockets: weakref.WeakKeyDictionary[psycopg.Connection, socket.socket]
        self.start()
        sa.event.listen(engine, "do_connect", lambda *_: self._check())
        # Before SQLAlchemy's own listener, whose queries on a first connection can hang too.
        sa.event.listen(engine, "connect", self._add, insert=True)
        sa.event.listen(engine, "close", self._remove)
        sa.event.listen(engine, "after_cursor_execute", self._note_answer)

    def start(self) -> None:
        """Begin to watch with no connection known, as a forked child must do again."""
        self._sockets = weakref.WeakKeyDictionary()
        self._asked_at: dict[object, float] = {}
        self._spared: set[object] = set()
        self._answered_at = 0.0
        self._down_since = -math.inf
        """When the silence began that made us give up. Any later answer ends it."""
        repeat(_LOOK_SECONDS, self._look)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Watch a transaction, from before it has a connection. Fail at once during an outage."""
        self._check()
        self._asked_at[transaction := object()] = time.monotonic()
        try:
            yield
        except sa.exc.OperationalError:
            self._check()  # for the true reason, if it was we who cut the connection
            raise
        finally:
            self._asked_at.pop(transaction, None)

    @contextmanager
    def sparing(self, connection: sa.Connection) -> Iterator[None]:
        """Wait longer for this connection, whose transaction has begun."""
        self._spared.add(driver := connection.connection.driver_connection)
        try:
            yield
        finally:
            self._spared.discard(driver)

    @property
    def _is_down(self) -> bool:
        return self._down_since >= self._answered_at

    def _check(self) -> None:
        if self._is_down:
            raise StoreError(f"Cannot use the database {self._label}: it does not answer")

    def _note_answer(self, *_: object) -> None:
        self._answered_at = time.monotonic()

    def _add(self, connection: psycopg.Connection, _: object) -> None:
        # A copy of the socket cannot come to mean another file when the connection closes.
        copy = socket.fromfd(connection.fileno(), socket.AF_INET, socket.SOCK_STREAM)
        self._sockets[connection] = copy
        weakref.finalize(connection, copy.close)

    def _remove(self, connection: psycopg.Connection, _: object) -> None:
        if copy := self._sockets.pop(connection, None):
            copy.close()

    def _silent_since(self) -> float:
        """Return since when we have been waiting without an answer on any connection."""
        if self._is_down:
            return self._down_since
        oldest = min(self._asked_at.copy().values(), default=time.monotonic())
        return max(oldest, self._answered_at)

    def _is_suspicious(self) -> bool:
        return time.monotonic() - self._silent_since() > _SUSPICIOUS_SECONDS

    def _look(self) -> bool:
        if self._is_suspicious():
            self._probe()
            self._enforce_waits()
        return True

    def _probe(self) -> None:
        since, began = self._silent_since(), time.monotonic()
        try:
            probe = psycopg.connect(**{**self._options, "connect_timeout": _LOGIN_SECONDS})
        except psycopg.Error:
            if time.monotonic() - began < _LOGIN_SECONDS - 1:  # a refusal is an answer too
                self._note_answer()
            else:
                self._give_up(since, spares_begun=False)
            return
        with closing(probe), suppress(psycopg.Error):
            self._await_answer(probe)

    def _await_answer(self, probe: psycopg.Connection) -> None:
        """Ask once, and keep the place in PgBouncer's queue for as long as a transaction would."""
        deadline = time.monotonic() + self._wait_seconds
        probe.pgconn.send_query(b"SELECT 1")
        with selectors.DefaultSelector() as selector:
            selector.register(probe.fileno(), selectors.EVENT_READ)
            while self._is_suspicious() and time.monotonic() < deadline:
                selector.select(_LOOK_SECONDS)
                probe.pgconn.consume_input()
                if not probe.pgconn.is_busy():
                    result = probe.pgconn.get_result()
                    # An error may be PgBouncer's own, which says nothing of the server.
                    if result and result.status == psycopg.pq.ExecStatus.TUPLES_OK:
                        self._note_answer()
                    return
                self._enforce_waits()

    def _enforce_waits(self) -> None:
        since = self._silent_since()
        waits = (time.monotonic() - since) / self._wait_seconds
        if waits > 1:
            self._give_up(since, spares_begun=waits < _WAITS_ONCE_BEGUN)

    def _give_up(self, silent_since: float, *, spares_begun: bool) -> None:
        self._down_since = silent_since
        if not self._is_down:  # another connection has been answered meanwhile
            return
        for reference in self._sockets.keyrefs():
            connection = reference()
            if connection is None or (spares_begun and connection in self._spared):
                continue
            if copy := self._sockets.get(connection):
                with suppress(OSError):
                    copy.shutdown(socket.SHUT_RDWR)


def _wait_seconds() -> int:
    text = os.environ.get(_WAIT_VARIABLE, "").strip() or str(_DEFAULT_WAIT_SECONDS)
    if not text.isdecimal() or int(text) < _LOGIN_SECONDS:
        raise InputError(
            f"{_WAIT_VARIABLE} must be a whole number from {_LOGIN_SECONDS} up, not {text!r}."
        )
    return int(text)
