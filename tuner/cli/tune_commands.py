"""The commands that run a job and wait for its end."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.model_options import options_from
from tuner.cli.output import print_json, stderr
from tuner.errors import InputError
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Budget, TuneSettings
from tuner.utils import saving

if TYPE_CHECKING:
    from tuner.cli.local_runner import LocalRunner
    from tuner.cli.remote_runner import RemoteRunner


Wait = Annotated[bool, typer.Option(help="With a service, follow the job to its end.")]


@options_from(TuneSettings, "settings")
@options_from(ReadingOptions, "reading", opt.READING)
def tune(
    connection: Connection,
    file: opt.TableFile,
    settings: TuneSettings,
    reading: ReadingOptions,
    test: Annotated[
        Path | None, typer.Option(help="A table of your own rows for the verdict, never fitted on.")
    ] = None,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    wait: Wait = True,
    as_json: opt.Json = False,
) -> None:
    """Tune a model on a table. Without --trials or --time, it runs up to 60 trials."""
    runner = _runner(
        connection, workers, cluster, wait, output, as_json, file, *filter(None, [test])
    )
    _report(connection, runner.tune(file, settings, reading, test), output, as_json)


@options_from(Budget, "budget")
def resume(
    connection: Connection,
    job: opt.Job,
    budget: Budget,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    wait: Wait = True,
    as_json: opt.Json = False,
) -> None:
    """Go on with a job from its last finished trial, taking it over from whoever has it."""
    runner = _runner(connection, workers, cluster, wait, output, as_json)
    _report(connection, runner.resume(job, budget), output, as_json)


def finish(
    connection: Connection,
    job: opt.Job,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    wait: Wait = True,
    as_json: opt.Json = False,
) -> None:
    """Run no more trials, and make a job's model and verdict from its best so far, on all rows."""
    runner = _runner(connection, workers, cluster, wait, output, as_json)
    _report(connection, runner.resume(job, None), output, as_json)


def _runner(
    connection: Connection,
    workers: int | None,
    cluster: str | None,
    wait: bool,
    output: Path | None,
    as_json: bool,
    *inputs: Path,
) -> "LocalRunner | RemoteRunner":
    connection.check_output(output, saving.MODEL, *inputs)
    if connection.client is None:
        from tuner.cli.local_runner import LocalRunner

        if not wait:
            raise InputError("--no-wait needs a --server to run the job.")
        return LocalRunner(connection, workers, cluster, as_json)
    from tuner.cli.remote_runner import RemoteRunner

    if workers or cluster:
        raise InputError("A service has its own workers, so leave out --workers and --cluster.")
    if output and not wait:
        raise InputError("With --no-wait, there is no model yet for --output.")
    return RemoteRunner(connection, connection.client, wait)


def _report(connection: Connection, job_id: int, output: Path | None, as_json: bool) -> None:
    from tuner.cli.summary import print_job

    job = connection.job(job_id)
    if as_json:
        print_json(job)
    elif job.status == "succeeded":
        print_job(connection, job)
    if job.kind == "study":
        stderr(f"Study {job.id}: {job.status}. Your own program, or `tuner run --name`, runs it.")
    elif job.status in ("queued", "running"):
        stderr(
            f"Job {job.id} is {job.status}. To look at it: {connection.command(f'show {job.id}')}"
        )
    elif job.status != "succeeded":
        stderr(f"Error: Job {job.id} {job.status}. {job.error or ''}")
        raise typer.Exit(1)
    elif output:
        saving.MODEL.save(output, connection.service.model_file(job_id))
        stderr(f"\nThe model is in {output}.")
    else:
        stderr(
            f"\nTo save the model: {connection.command(f'model {job.id} --output model.joblib')}"
        )
