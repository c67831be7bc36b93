"""Options and arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.errors import InputError
from tuner.saving import FileKind

if TYPE_CHECKING:
    from tuner.store.database import Database

DEFAULT_DB = "tuner.db"

Db = Annotated[str, typer.Option(envvar="TUNER_DB", help="A path or an SQLAlchemy URL.")]
Json = Annotated[bool, typer.Option("--json", help="Print what the REST API would return.")]
Job = Annotated[str, typer.Argument(help="A job's id, or its name.")]
Workers = Annotated[
    int | None, typer.Option(min=1, help="Worker processes.", show_default="one for each core")
]
Cluster = Annotated[str | None, typer.Option(help="A Dask scheduler's address, to fit there.")]
TableFile = Annotated[Path, typer.Argument(help="A table with a header: CSV, xlsx or Parquet.")]
CsvOutput = Annotated[Path | None, typer.Option(help="Write this CSV file.")]
ModelOutput = Annotated[Path | None, typer.Option(help="Write the model to this joblib file.")]


READING = "Reading the file"
"""The heading of those options in the help."""


def open_job(target: str, job: str) -> tuple["Database", int]:
    from tuner.store.database import existing_database
    from tuner.store.jobs import job_id_of

    db = existing_database(target)
    return db, job_id_of(db, job)


def check_output(output: Path | None, kind: FileKind, db: str, *inputs: Path) -> None:
    """Refuse now, and not after the run, a file that cannot be written or must not be."""
    from tuner.store.database import sqlite_file

    if output is None:
        return
    for precious in filter(None, [sqlite_file(db), *inputs]):
        if output.resolve() == precious.resolve():
            raise InputError(f"--output would overwrite {precious}.")
    kind.check(output)
