"""The `tuner` command."""

import atexit
import gc
import io
import sys

import typer

from tuner.cli import export, history, run, service, tables, tuning
from tuner.cli.output import stderr
from tuner.errors import TunerError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Tune models on tables, or any training script, with a guided particle swarm.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (tuning, run, tables, history, export, service):
    app.add_typer(commands.app)


def main() -> None:
    # Left alone, the collector spends a quarter of a short command on the libraries' own objects.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label the terminal cannot encode
    try:
        app(prog_name="tuner")
    except (TunerError, OSError) as error:
        is_file = isinstance(error, OSError) and error.filename
        stderr(f"Error: {error.strerror}: {error.filename}" if is_file else f"Error: {error}")  # type: ignore[union-attr]
        sys.exit(1)
