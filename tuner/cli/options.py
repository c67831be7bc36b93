"""Options and arguments that several commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from pydantic import BaseModel, ValidationError

from tuner.errors import InputError, NotFoundError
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


def _reading(help: str) -> Any:
    return typer.Option(help=help, rich_help_panel="Reading the file")


Encoding = Annotated[str | None, _reading("The text encoding, such as cp1250.")]
Sheet = Annotated[str | None, _reading("Which sheet of a workbook to read.")]
HeaderLine = Annotated[int | None, _reading("The line with the column names.")]
Decimal = Annotated[str | None, _reading("The mark before a number's fraction: point or comma.")]
Dates = Annotated[
    str | None, _reading("How to read 01/02/2024: day-first, month-first or year-first.")
]
Missing = Annotated[list[str] | None, _reading("A cell text that means no value. Repeatable.")]
Category = Annotated[list[str] | None, _reading("A column to read as categories. Repeatable.")]
Number = Annotated[list[str] | None, _reading("A column of digits that are no codes. Repeatable.")]

Settings = TypeVar("Settings", bound=BaseModel)

_OPTION_NAMES = {"n_trials": "trials", "time_budget": "time"}


def from_options(settings: type[Settings], options: dict[str, Any]) -> Settings:
    """Settings from those of a command's options that bear their fields' names."""
    given = {name: options.get(name) for name in settings.model_fields}
    try:
        return settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        field = str(problem["loc"][0])
        option = _OPTION_NAMES.get(field, field).replace("_", "-")
        raise InputError(f"--{option}: {problem['msg']}.") from None


def parse_swarm(pairs: list[str] | None) -> dict[str, Any]:
    swarm = {}
    for pair in pairs or []:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--swarm takes KEY=VALUE, not {pair!r}.")
        try:
            swarm[key] = json.loads(text.lower())
        except ValueError:
            swarm[key] = text
    return swarm


def parse_json(option: str, text: str | None) -> Any:
    """JSON, or the path of a file of it."""
    if text is None:
        return None
    try:
        return json.loads(text if text.lstrip().startswith(("{", "[")) else Path(text).read_bytes())
    except ValueError as error:
        raise InputError(f"--{option} is not valid JSON: {error}.") from None


def existing_database(target: str) -> "Database":
    """For commands that only look, which should leave no new file behind."""
    from tuner.store.database import Database, sqlite_file

    if (path := sqlite_file(target)) and not path.exists():
        raise NotFoundError(f"There is no database at {path}.")
    return Database(target)


def open_job(target: str, job: str) -> tuple["Database", int]:
    from tuner.store.jobs import find_job, find_jobs
    from tuner.store.schema import jobs

    db = existing_database(target)
    with db.read() as connection:
        if job.isdecimal() and len(job) < 20:
            return db, find_job(connection, int(job)).id
        ids = sorted(row.id for row in find_jobs(connection, jobs.c.name == job))
    if not ids:
        raise NotFoundError(f"There is no job {job!r}.")
    if len(ids) > 1:
        listed = ", ".join(map(str, ids))
        raise InputError(f"The jobs {listed} are all named {job!r}. Give the id of one.")
    return db, ids[0]


def check_output(output: Path | None, kind: FileKind, db: str, *inputs: Path) -> None:
    """Refuse now, and not after the run, a file that cannot be written or must not be."""
    from tuner.store.database import sqlite_file

    if output is None:
        return
    for precious in filter(None, [sqlite_file(db), *inputs]):
        if output.resolve() == precious.resolve():
            raise InputError(f"--output would overwrite {precious}.")
    kind.check(output)
