"""The commands that give models a stable address."""

from datetime import datetime
from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.output import local_time, print_json, print_table, stderr
from tuner.jobs.views import ModelView, Page

Name = Annotated[str, typer.Argument(help="The name in /api/v1/models/NAME/predict.")]
Expected = Annotated[
    int | None,
    typer.Option(
        min=0,
        help="Refuse unless the name now stands for this release, which `tuner models` shows. "
        "0 expects a name that is not in use.",
    ),
]


def publish(
    connection: Connection,
    job: opt.Job,
    name: Name,
    expected_release: Expected = None,
    as_json: opt.Json = False,
) -> None:
    """Let a name stand for a job's model, so that the programs that call it get that model."""
    model = connection.service.publish(
        connection.service.job_id(job), name, expected_release=expected_release
    )
    _print_release(ModelView.model_validate(model), as_json)


def rollback(
    connection: Connection,
    name: Name,
    expected_release: Expected = None,
    to_release: Annotated[
        int | None,
        typer.Option(min=1, help="Refuse unless the name would go back to this release."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Let a name stand for the model that it stood for before."""
    model = connection.service.rollback(
        name, expected_release=expected_release, to_release=to_release
    )
    _print_release(ModelView.model_validate(model), as_json)


def unpublish(
    connection: Connection, name: Name, expected_release: Expected = None, as_json: opt.Json = False
) -> None:
    """Remove a name and its history. Its jobs stay."""
    connection.service.unpublish(name, expected_release=expected_release)
    stderr(f"Nothing is published as {name} any more.")


def models(connection: Connection, as_json: opt.Json = False) -> None:
    """List the published names, each with its history."""
    found = list(map(ModelView.model_validate, connection.service.models()))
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
                "current" if release is model.standing[0] else _status(release.withdrawn_at),
                local_time(release.published_at),
                release.published_by,
            ]
            for model in found
            for release in model.history
        )
        print_table(["Name", "Release", "Job", "Status", "Published", "By"], rows)


def _status(withdrawn_at: datetime | None) -> str:
    return f"withdrawn {local_time(withdrawn_at)}" if withdrawn_at else "earlier"


def _print_release(model: ModelView, as_json: bool) -> None:
    address = f"POST /api/v1/models/{model.name}/predict"
    stderr(f"{address} now answers from job {model.job}. That is release {model.release}.")
    if as_json:
        print_json(model)
