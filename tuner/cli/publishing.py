"""The commands that give models a stable address."""

from datetime import datetime
from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.backend import open_backend
from tuner.cli.output import local_time, print_json, print_table, stderr
from tuner.jobs.published import ModelView
from tuner.jobs.views import Page

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The name in /api/v1/models/NAME/predict.")]
Expected = Annotated[
    int | None,
    typer.Option(
        min=0,
        help="Refuse unless the name now stands for this release, which `tuner models` shows. "
        "0 expects a name that is not in use.",
    ),
]


@app.command()
def publish(
    job: opt.Job,
    name: Name,
    expected_release: Expected = None,
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Let a name stand for a job's model, so that the programs that call it get that model."""
    backend = open_backend(db, server)
    _say(backend.publish(backend.job_id(job), name, expected_release), as_json)


@app.command()
def rollback(
    name: Name,
    expected_release: Expected = None,
    to_release: Annotated[
        int | None,
        typer.Option(min=1, help="Refuse unless the name would go back to this release."),
    ] = None,
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Let a name stand for the model that it stood for before."""
    _say(open_backend(db, server).roll_back(name, expected_release, to_release), as_json)


@app.command()
def unpublish(
    name: Name,
    expected_release: Expected = None,
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Remove a name and its history. Its jobs stay."""
    open_backend(db, server).unpublish(name, expected_release)
    stderr(f"Nothing is published as {name} any more.")


@app.command()
def models(db: opt.Db = None, server: opt.Server = None, as_json: opt.Json = False) -> None:
    """List the published names, each with its history."""
    found = open_backend(db, server).models()
    if as_json:
        print_json(Page(items=found))
    elif not found:
        stderr("Nothing is published yet. To publish a job's model: tuner publish JOB NAME")
    else:
        rows = (
            [
                model.name,
                release.id,
                release.job,
                "current" if release is model.standing[0] else _fate(release.withdrawn_at),
                local_time(release.published_at),
                release.published_by,
            ]
            for model in found
            for release in model.history
        )
        print_table(["Name", "Release", "Job", "Status", "Published", "By"], rows)


def _fate(withdrawn_at: datetime | None) -> str:
    return f"withdrawn {local_time(withdrawn_at)}" if withdrawn_at else "earlier"


def _say(model: ModelView, as_json: bool) -> None:
    address = f"POST /api/v1/models/{model.name}/predict"
    stderr(f"{address} now answers from job {model.job}. That is release {model.release}.")
    if as_json:
        print_json(model)
