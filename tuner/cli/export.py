"""The commands that hand a job's model over: as a file, for MLflow, or as a script."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from tuner import saving
from tuner.cli import options as opt
from tuner.cli.output import stderr
from tuner.errors import InputError

app = typer.Typer()


class ModelFormat(StrEnum):
    JOBLIB = "joblib"
    MLFLOW = "mlflow"


@app.command()
def model(
    job: opt.Job,
    output: Annotated[Path, typer.Option(help="The joblib file, or MLflow's folder, to write.")],
    format: ModelFormat = ModelFormat.JOBLIB,
    db: opt.Db = opt.DEFAULT_DB,
) -> None:
    """Save a job's model."""
    from tuner.jobs.views import job_view, model_file

    if format == ModelFormat.JOBLIB:
        opt.check_output(output, saving.MODEL, db)
    database, job_id = opt.open_job(db, job)
    if format == ModelFormat.JOBLIB:
        saving.MODEL.save(output, model_file(database, job_id))
    else:
        from tuner.export.mlflow_model import save_for_mlflow
        from tuner.jobs.results import load_model

        save_for_mlflow(load_model(database, job_id), output)
    stderr(" ".join([f"The model is in {output}.", *job_view(database, job_id).model_notes]))


@app.command()
def code(
    job: opt.Job,
    output: Annotated[Path | None, typer.Option(help="The Python file to write.")] = None,
    db: opt.Db = opt.DEFAULT_DB,
) -> None:
    """Write a script that trains a job's model again, without swarm-tuner."""
    from tuner.export.script import Script
    from tuner.jobs.results import finished_job

    opt.check_output(output, saving.SCRIPT, db)
    script = Script.of(finished_job(*opt.open_job(db, job)))
    if output:
        table = script.save(output)
        stderr(f"The script is in {output}.")
        if table:
            stderr(f"pandas alone would misread the job's file, so the script reads {table}.")
    elif script.needs_its_table:
        raise InputError(
            "pandas alone would misread the job's file. Give --output, and a table that it can "
            "read is written beside the script."
        )
    else:
        print(script.text, end="")
