"""What is particular to Postgres, with or without PgBouncer in front of it."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
import sqlalchemy as sa

from tuner.errors import InputError
from tuner.store.watchdog import Watchdog

_EXCLUSIVE_LOCK = 0x74756E6572  # "tuner"
_CONNECT_SECONDS = 5
_BEGIN_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ"
_BEGIN_WRITE = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '30s'"
"""A frozen process must not keep a job's row locked against its successor."""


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
