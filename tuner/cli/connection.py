"""Where a command finds the jobs: in a database that it opens itself, or on a server."""

import inspect
import os
import shlex
import time
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.cli import options as opt
from tuner.errors import InputError
from tuner.utils.saving import FileKind

if TYPE_CHECKING:
    from tuner.client import Client
    from tuner.jobs.service import Service
    from tuner.jobs.views import JobView
    from tuner.store.database import Database

DEFAULT_DB = "tuner.db"

_FIRST_RETRY_SECONDS, _RETRY_SECONDS = 2, 60
"""Retries are brief until the server has answered once, since its address may be mistyped."""


def database_target(db: str | None) -> str:
    """Return the database's path or URL, from the option, or else TUNER_DB, or else the default."""
    return db if db is not None else os.environ.get("TUNER_DB") or DEFAULT_DB


class Connection:
    """The database or the server that the options --db and --server name.

    An option goes before the environment, and there TUNER_URL goes before TUNER_DB.
    """

    def __init__(self, db: str | None, server: str | None) -> None:
        self.began = time.monotonic()
        """When the command began, from which a time budget counts."""
        if db is not None and server is not None:
            raise InputError("Give either --db or --server.")
        self._option, self._typed = ("--db", db) if server is None else ("--server", server)
        self.target = database_target(db)
        self.client: Client | None = None
        """It is None when the command opens the database itself."""
        self._own_file = None
        if server is not None or (db is None and os.environ.get("TUNER_URL")):
            from tuner import client

            self.client = client.Client(server, retry_seconds=_FIRST_RETRY_SECONDS)
        else:
            from tuner.store.database import sqlite_file

            self._own_file = sqlite_file(self.target)

    @cached_property
    def db(self) -> "Database":
        """The database, which must exist unless `create_database` was called."""
        from tuner.store.database import existing_database

        return existing_database(self.target)

    def create_database(self) -> None:
        """Create the database if there is none yet. With a server, there is nothing to do."""
        if not self.client:
            from tuner.store.database import Database

            self.db = Database(self.target)

    @property
    def service(self) -> "Service | Client":
        """The object to call. Validate a reply as its view, since a `Client` returns JSON."""
        if self.client:
            return self.client
        from tuner.jobs.service import Service

        return Service(self.db)

    def job(self, job: int) -> "JobView":
        from tuner.jobs.views import JobView

        return JobView.model_validate(self.service.job(job))

    def outlast_restarts(self) -> None:
        """Check that the server answers, and from then on wait for it whenever it is down."""
        if self.client:
            self.client.me()
            self.client.retry_seconds = _RETRY_SECONDS

    def command(self, words: str) -> str:
        """Return a command for the user to copy, without an address that may hold a password."""
        if (typed := self._typed) is None:
            return f"tuner {words}"
        shown = "YOUR_URL" if "@" in typed or "?" in typed else shlex.quote(typed)
        return f"tuner {words} {self._option} {shown}"

    def check_output(self, output: Path | None, kind: FileKind, *inputs: Path) -> None:
        """Refuse now, and not after the run, a file that cannot be written or must not be."""
        if output is None:
            return
        for precious in filter(None, [self._own_file, *inputs]):
            if output.resolve() == precious.resolve():
                raise InputError(f"--output would overwrite {precious}.")
        kind.check(output)


def connected(command: opt.Command) -> opt.Command:
    """Give a command the options --db and --server in place of its `connection`, if it has one."""
    own = dict(inspect.signature(command).parameters)
    if not own.pop("connection", None):
        return command

    def connect(db: opt.Db = None, server: opt.Server = None, **arguments: object) -> None:
        command(connection=Connection(db, server), **arguments)

    *added, _ = inspect.signature(connect).parameters.values()
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in [*own.values(), *added]]
    return opt.with_parameters(wraps(command)(connect), parameters)
