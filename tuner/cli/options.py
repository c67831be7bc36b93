"""Options and arguments that several commands share."""

from collections.abc import Callable
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated

import typer

Command = Callable[..., None]
Db = Annotated[
    str | None,
    typer.Option(help="A path or an SQLAlchemy URL.", show_default="TUNER_DB, or tuner.db"),
]
Server = Annotated[
    str | None,
    typer.Option(
        help="A service's URL, in place of a database. TUNER_TOKEN holds your key.",
        show_default="TUNER_URL",
    ),
]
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
"""The heading in the help for the options that say how to read a file."""


def with_parameters(command: Command, parameters: list[Parameter]) -> Command:
    """Give a command other parameters, in both of the places where Typer reads them."""
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    return command
