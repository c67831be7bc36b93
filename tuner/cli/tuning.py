"""The commands that run a job in the foreground."""

import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from tuner import saving
from tuner.cli import options as opt
from tuner.cli.model_options import options_from
from tuner.cli.output import INTERRUPTED, command, print_json, stderr
from tuner.errors import StoreError
from tuner.tables.options import ReadingOptions
from tuner.tuning.settings import Budget, TuneSettings

if TYPE_CHECKING:
    from tuner.store.database import Database
    from tuner.store.leases import Lease
    from tuner.tuning.problem import Problem

app = typer.Typer()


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
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
) -> None:
    """Tune a model on a table. Without --trials or --time, it runs 60 trials."""
    began = time.monotonic()
    from tuner.evaluation.placement import prepare_place

    prepare_place(workers, cluster, "tuner.tuning.preload")
    from tuner.jobs.create import start_here
    from tuner.jobs.results import finished_job
    from tuner.store.database import Database, existing_database
    from tuner.tables.file import TableFile
    from tuner.tables.reading.grid import Source
    from tuner.tuning.prepare import prepare
    from tuner.tuning.renewal import inherited_reading, inherited_settings

    opt.check_output(output, saving.MODEL, db, file)
    earlier = None
    if settings.from_job is not None:
        earlier = finished_job(existing_database(db), settings.from_job)
        settings, reading = (
            inherited_settings(earlier, settings),
            inherited_reading(earlier, reading),
        )
    table = TableFile.read(file.name, Source(file.read_bytes(), reading), settings.unused)
    prepared = prepare(table.table, settings, predecessor=earlier)
    lease = start_here(Database(db), table, settings, prepared)
    _run(lease, workers, cluster, db, as_json, prepared.problem, began)
    _report(lease.db, lease.job.id, output, db, as_json)


@app.command()
@options_from(Budget, "budget")
def resume(
    job: opt.Job,
    budget: Budget,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
) -> None:
    """Go on with a job from its last finished trial, taking it over from whoever has it."""
    _take_over(job, budget, output, workers, cluster, db, as_json)


@app.command()
def finish(
    job: opt.Job,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
) -> None:
    """Run no more trials, and make a job's model and verdict from its best so far, on all rows."""
    _take_over(job, None, output, workers, cluster, db, as_json)


def _take_over(
    job: str,
    budget: Budget | None,
    output: Path | None,
    workers: int | None,
    cluster: str | None,
    db: str,
    as_json: bool,
) -> None:
    from tuner.jobs.resume import take_over

    opt.check_output(output, saving.MODEL, db)
    database, job_id = opt.open_job(db, job)
    if lease := take_over(database, job_id, budget):
        _run(lease, workers, cluster, db, as_json)
    _report(database, job_id, output, db, as_json)


def _run(
    lease: "Lease",
    workers: int | None,
    cluster: str | None,
    db: str,
    as_json: bool,
    problem: "Problem | None" = None,
    began: float | None = None,
) -> None:
    from tuner.cli.summary import print_warnings
    from tuner.jobs.run import run_job
    from tuner.jobs.views import job_view
    from tuner.progress import ProgressBar
    from tuner.tuning.run import Listener, Resources

    go_on = command(f"resume {lease.job.id}", db)
    for ending in (signal.SIGINT, signal.SIGTERM):  # in the background, SIGINT starts ignored
        signal.signal(ending, signal.default_int_handler)
    try:
        job = job_view(lease.db, lease.job.id)
        stderr(f"Job {job.id}. {job.setup}")
        print_warnings(job)
        with ProgressBar(job.metric or "score") as bar:
            run_job(
                lease, Resources(workers, cluster), Listener(bar.update, bar.say), problem, began
            )
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
        lease.release("cancelled")
        job = job_view(lease.db, lease.job.id)
        if as_json:
            print_json(job)
        stderr(f"Stopped. {job.trials_done} finished trials are kept. To go on: {go_on}")
        if job.can_finish:
            stderr(f"For a model from the best so far: {command(f'finish {job.id}', db)}")
        raise typer.Exit(INTERRUPTED) from None
    except StoreError as error:
        raise StoreError(f"{error}. The finished trials are kept. To go on: {go_on}") from None


def _report(database: "Database", job_id: int, output: Path | None, db: str, as_json: bool) -> None:
    from tuner.cli.summary import print_job
    from tuner.jobs.views import job_view, model_file

    job = job_view(database, job_id)
    if as_json:
        print_json(job)
    elif job.status == "succeeded":
        print_job(database, job, db)
    if job.kind == "study":
        stderr(f"Study {job.id}: {job.status}. Your own program, or `tuner run --name`, runs it.")
        return
    if job.status != "succeeded":
        stderr(f"Error: Job {job.id} {job.status}. {job.error or ''}")
        raise typer.Exit(1)
    if output:
        saving.MODEL.save(output, model_file(database, job_id))
        stderr(f"\nThe model is in {output}.")
    else:
        stderr(f"\nTo save the model: {command(f'model {job.id} --output model.joblib', db)}")
