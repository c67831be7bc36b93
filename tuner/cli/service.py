"""The commands that keep running."""

from typing import Annotated

import typer

from tuner.cli import options as opt

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[
        int | None,
        typer.Option(
            min=0, help="Worker processes; 0 runs no jobs.", show_default="one for each core"
        ),
    ] = None,
    db: opt.Db = opt.DEFAULT_DB,
) -> None:
    """Serve the REST API, and run the jobs that are submitted to it."""
    from tuner.api import serve

    serve(db, host, port, workers)
