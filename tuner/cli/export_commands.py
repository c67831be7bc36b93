"""The commands that hand a job's model over: as a file, for MLflow, or as a script."""

import io
import zipfile
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.output import stderr
from tuner.errors import InputError
from tuner.export.files import save_mlflow_folder
from tuner.utils import saving


class ModelFormat(StrEnum):
    JOBLIB = "joblib"
    MLFLOW = "mlflow"


def model(
    connection: Connection,
    job: opt.Job,
    output: Annotated[Path, typer.Option(help="The joblib file, or MLflow's folder, to write.")],
    format: ModelFormat = ModelFormat.JOBLIB,
) -> None:
    """Save a job's model."""
    if format == ModelFormat.JOBLIB:
        connection.check_output(output, saving.MODEL)
    job_id = connection.service.job_id(job)
    if format == ModelFormat.JOBLIB:
        saving.MODEL.save(output, connection.service.model_file(job_id))
    else:
        save_mlflow_folder(output, partial(_unzip_mlflow, connection, job_id))
    stderr(" ".join([f"The model is in {output}.", *connection.job(job_id).model_notes]))


def _unzip_mlflow(connection: Connection, job_id: int, scratch: Path) -> Path:
    zipped = connection.service.model_file(job_id, "mlflow")
    zipfile.ZipFile(io.BytesIO(zipped)).extractall(scratch / "model")
    return scratch / "model"


def code(
    connection: Connection,
    job: opt.Job,
    output: Annotated[Path | None, typer.Option(help="The Python file to write.")] = None,
) -> None:
    """Write a script that trains a job's model again, without swarm-tuner."""
    connection.check_output(output, saving.SCRIPT)
    script = connection.service.script(connection.service.job_id(job))
    if output:
        script.save(output)
        stderr(f"The script is in {output}. Keep {script.helpers_name} beside it.")
        if script.table:
            stderr(f"pandas alone would misread the job's file, so it reads {script.table[0]}.")
    elif script.table:
        raise InputError(
            "pandas alone would misread the job's file. Give --output, and a table that it can "
            "read is written beside the script."
        )
    else:
        print(script.joined(), end="")
