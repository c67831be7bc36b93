"""The `tuner` command."""

import atexit
import gc
import io
import os
import sys
from importlib import import_module

import typer

from tuner.cli.connection import connected
from tuner.errors import TunerError

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_COMMANDS = {
    "tune_commands": ("tune", "resume", "finish"),
    "run_command": ("run",),
    "table_commands": ("inspect", "predict"),
    "job_commands": ("jobs", "show", "trials", "held-out", "report", "cancel", "delete"),
    "export_commands": ("model", "code"),
    "publish_commands": ("publish", "rollback", "unpublish", "models"),
    "key_commands": ("keys",),
    "server_commands": ("serve", "worker"),
}
"""The functions that are commands, by their modules. A command loads only its own module."""


def app_for(command: str = "") -> typer.Typer:
    """Build the application with one command's module, or with all if the name is unknown."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def tuner() -> None:
        """Tune models on tables, or any training script, with a guided particle swarm."""

    for module in [name for name, own in _COMMANDS.items() if command in own] or _COMMANDS:
        for name in _COMMANDS[module]:
            found = getattr(import_module(f"tuner.cli.{module}"), name.replace("-", "_"))
            if isinstance(found, typer.Typer):
                app.add_typer(found, name=name)
            else:  # In `run`, what follows the program's name is its own, also without a `--`.
                settings = {"allow_interspersed_args": name != "run"}
                app.command(context_settings=settings)(connected(found))
    return app


def main() -> None:
    """Run the command in `sys.argv`, and print an expected error as one line."""
    # Left alone, the collector spends a quarter of a short command on the libraries' own objects.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if sys.argv[1:2] != ["run"]:  # whose command would inherit it
        os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # or it reads every package's list
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label the terminal cannot encode
    try:
        app_for(*sys.argv[1:2])(prog_name="tuner")
    except (TunerError, OSError) as error:
        from tuner.cli.output import stderr

        is_file = isinstance(error, OSError) and error.filename
        stderr(f"Error: {error.strerror}: {error.filename}" if is_file else f"Error: {error}")  # type: ignore[union-attr]
        sys.exit(1)
