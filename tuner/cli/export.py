"""The commands that hand a job's model over: as a file, for MLflow, or as a script."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.backend import open_backend
from tuner.cli.output import stderr
from tuner.errors import InputError
from tuner.utils import saving

app = typer.Typer()


class ModelFormat(StrEnum):
    JOBLIB = "joblib"
    MLFLOW = "mlflow"


@app.command()
def model(
    job: opt.Job,
    output: Annotated[Path, typer.Option(help="The joblib file, or MLflow's folder, to write.")],
    format: ModelFormat = ModelFormat.JOBLIB,
    db: opt.Db = None,
    server: opt.Server = None,
) -> None:
    """Save a job's model."""
    backend = open_backend(db, server)
    if format == ModelFormat.JOBLIB:
        backend.check_output(output, saving.MODEL)
    job_id = backend.job_id(job)
    if format == ModelFormat.JOBLIB:
        saving.MODEL.save(output, backend.model(job_id))
    else:
        backend.save_for_mlflow(job_id, output)
    stderr(" ".join([f"The model is in {output}.", *backend.job(job_id).model_notes]))


@app.command()
def code(
    job: opt.Job,
    output: Annotated[Path | None, typer.Option(help="The Python file to write.")] = None,
    db: opt.Db = None,
    server: opt.Server = None,
) -> None:
    """Write a script that trains a job's model again, without swarm-tuner."""
    backend = open_backend(db, server)
    backend.check_output(output, saving.SCRIPT)
    script = backend.script(backend.job_id(job))
    if output:
        table = script.save(output)
        stderr(f"The script is in {output}.")
        if table:
            stderr(f"pandas alone would misread the job's file, so the script reads {table}.")
    elif script.table:
        raise InputError(
            "pandas alone would misread the job's file. Give --output, and a table that it can "
            "read is written beside the script."
        )
    else:
        print(script.text, end="")
