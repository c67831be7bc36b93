"""The commands that run a job and wait for its end."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.backend import Backend, open_backend
from tuner.cli.model_options import options_from
from tuner.cli.output import print_json, stderr
from tuner.errors import InputError
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Budget, TuneSettings
from tuner.utils import saving

if TYPE_CHECKING:
    from tuner.cli.running_here import RunningHere
    from tuner.cli.running_there import RunningThere

app = typer.Typer()

Wait = Annotated[bool, typer.Option(help="With a service, follow the job to its end.")]


@app.command()
@options_from(TuneSettings, "settings")
@options_from(ReadingOptions, "reading", opt.READING)
def tune(
    file: opt.TableFile,
    settings: TuneSettings,
    reading: ReadingOptions,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    wait: Wait = True,
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Tune a model on a table. Without --trials or --time, it runs 60 trials."""
    began, backend = time.monotonic(), open_backend(db, server)
    backend.check_output(output, saving.MODEL, file)
    runner = _runner(backend, workers, cluster, wait, output, as_json)
    _report(backend, runner.tune(file, settings, reading, began), output, as_json)


@app.command()
@options_from(Budget, "budget")
def resume(
    job: opt.Job,
    budget: Budget,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    wait: Wait = True,
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Go on with a job from its last finished trial, taking it over from whoever has it."""
    backend = open_backend(db, server)
    backend.check_output(output, saving.MODEL)
    runner = _runner(backend, workers, cluster, wait, output, as_json)
    _report(backend, runner.go_on(backend.job_id(job), budget), output, as_json)


@app.command()
def finish(
    job: opt.Job,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    wait: Wait = True,
    db: opt.Db = None,
    server: opt.Server = None,
    as_json: opt.Json = False,
) -> None:
    """Run no more trials, and make a job's model and verdict from its best so far, on all rows."""
    backend = open_backend(db, server)
    backend.check_output(output, saving.MODEL)
    runner = _runner(backend, workers, cluster, wait, output, as_json)
    _report(backend, runner.go_on(backend.job_id(job), None), output, as_json)


def _runner(
    backend: Backend,
    workers: int | None,
    cluster: str | None,
    wait: bool,
    output: Path | None,
    as_json: bool,
) -> "RunningHere | RunningThere":
    from tuner.cli.local import Local

    if isinstance(backend, Local):
        from tuner.cli.running_here import RunningHere

        if not wait:
            raise InputError("--no-wait needs a --server to run the job.")
        return RunningHere(backend, workers, cluster, as_json)
    from tuner.cli.remote import Remote
    from tuner.cli.running_there import RunningThere

    assert isinstance(backend, Remote)
    if workers or cluster:
        raise InputError("A service has its own workers, so leave out --workers and --cluster.")
    if output and not wait:
        raise InputError("With --no-wait, there is no model yet for --output.")
    return RunningThere(backend, wait)


def _report(backend: Backend, job_id: int, output: Path | None, as_json: bool) -> None:
    from tuner.cli.summary import print_job

    job = backend.job(job_id)
    if as_json:
        print_json(job)
    elif job.status == "succeeded":
        print_job(backend, job)
    if job.kind == "study":
        stderr(f"Study {job.id}: {job.status}. Your own program, or `tuner run --name`, runs it.")
    elif job.status in ("queued", "running"):
        stderr(f"Job {job.id} is {job.status}. To look at it: {backend.command(f'show {job.id}')}")
    elif job.status != "succeeded":
        stderr(f"Error: Job {job.id} {job.status}. {job.error or ''}")
        raise typer.Exit(1)
    elif output:
        saving.MODEL.save(output, backend.model(job_id))
        stderr(f"\nThe model is in {output}.")
    else:
        stderr(f"\nTo save the model: {backend.command(f'model {job.id} --output model.joblib')}")
