"""The commands that run a job in the foreground."""

import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner import saving
from tuner.cli import options as opt
from tuner.cli.output import command, print_json, stderr
from tuner.errors import StoreError

if TYPE_CHECKING:
    from tuner.jobs.create import TableFile
    from tuner.jobs.run import Runner
    from tuner.jobs.settings import Budget
    from tuner.store.claims import Claim
    from tuner.store.database import Database

app = typer.Typer()

_INTERRUPTED = 130


@app.command()
def tune(
    file: opt.TableFile,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    model: Annotated[
        str, typer.Option(help="linear, svm, knn, tree, forest, boosting, mlp or auto.")
    ] = "auto",
    n_trials: Annotated[
        int | None, typer.Option("--trials", help="Trial budget.", show_default="60 without --time")
    ] = None,
    time_budget: Annotated[float | None, typer.Option("--time", help="Seconds for it all.")] = None,
    metric: Annotated[str | None, typer.Option(help="A scikit-learn scorer's name.")] = None,
    task: Annotated[str | None, typer.Option(help="classification or regression.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same trials.")] = None,
    drop: Annotated[
        list[str] | None, typer.Option(help="A column to leave out. Repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(help="A column that no check may leave out.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(help="Rows that share this column stay together.")
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(help="Score on rows later in this column.")
    ] = None,
    verdict: Annotated[
        bool, typer.Option(help="Set a fifth of the rows aside to judge on.")
    ] = True,
    space: Annotated[str | None, typer.Option(help="Your own space: JSON, or a JSON file.")] = None,
    swarm: Annotated[list[str] | None, typer.Option(help="KEY=VALUE. Repeatable.")] = None,
    warm_start: Annotated[str | None, typer.Option(help="Settings to try first, as JSON.")] = None,
    window: Annotated[int, typer.Option(help="Trials open at once; more for a cluster.")] = 4,
    folds: Annotated[int, typer.Option(help="Cross-validation folds.")] = 5,
    racing: Annotated[bool, typer.Option(help="Stop a trial once it cannot beat the best.")] = True,
    trial_timeout: Annotated[float | None, typer.Option(help="Seconds for one fit.")] = None,
    name: Annotated[str | None, typer.Option(help="A name for the job.")] = None,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
    encoding: opt.Encoding = None,
    sheet: opt.Sheet = None,
    header_line: opt.HeaderLine = None,
    decimal: opt.Decimal = None,
    dates: opt.Dates = None,
    missing: opt.Missing = None,
    category: opt.Category = None,
    number: opt.Number = None,
) -> None:
    """Tune a model on a table."""
    given = locals() | {"swarm": opt.parse_swarm(swarm), "space": opt.parse_json("space", space)}
    first = opt.parse_json("warm-start", warm_start)
    given["warm_start"] = [first] if isinstance(first, dict) else first
    began = time.monotonic()
    from tuner.jobs.create import TableFile, draft_job, start_here
    from tuner.jobs.run import Runner
    from tuner.jobs.settings import TuneSettings
    from tuner.store.database import Database
    from tuner.tables.options import ReadingOptions

    settings = opt.from_options(TuneSettings, given)
    opt.check_output(output, saving.MODEL, db, file)
    reading = opt.from_options(ReadingOptions, given)
    unused = [column for column in drop or [] if column not in (time_column, target)]
    table = TableFile.read(file.name, file.read_bytes(), reading, unused=unused)
    draft = draft_job(table, settings)
    claim = start_here(Database(db), table, draft)
    _run(claim, table, Runner(workers, cluster), db, as_json, began)
    _report(claim.db, claim.job.id, output, db, as_json)


@app.command()
def resume(
    job: opt.Job,
    n_trials: Annotated[int | None, typer.Option("--trials", help="A new total of trials.")] = None,
    time_budget: Annotated[
        float | None, typer.Option("--time", help="A new total of seconds.")
    ] = None,
    output: opt.ModelOutput = None,
    workers: opt.Workers = None,
    cluster: opt.Cluster = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
) -> None:
    """Go on with a job from its last finished trial, taking it over from whoever has it."""
    from tuner.jobs.settings import Budget

    budget = opt.from_options(Budget, locals())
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
    budget: "Budget | None",
    output: Path | None,
    workers: int | None,
    cluster: str | None,
    db: str,
    as_json: bool,
) -> None:
    from tuner.jobs.resume import take_over
    from tuner.jobs.run import Runner

    opt.check_output(output, saving.MODEL, db)
    database, job_id = opt.open_job(db, job)
    if claim := take_over(database, job_id, budget):
        _run(claim, None, Runner(workers, cluster), db, as_json)
    _report(database, job_id, output, db, as_json)


def _run(
    claim: "Claim",
    file: "TableFile | None",
    runner: "Runner",
    db: str,
    as_json: bool,
    began: float | None = None,
) -> None:
    from tuner.cli.summary import print_warnings
    from tuner.jobs.views import job_view
    from tuner.progress import ProgressBar

    go_on = command(f"resume {claim.job.id}", db)
    for ending in (signal.SIGINT, signal.SIGTERM):  # in the background, SIGINT starts ignored
        signal.signal(ending, signal.default_int_handler)
    try:
        job = job_view(claim.db, claim.job.id)
        stderr(f"Job {job.id}. {job.setup}")
        print_warnings(job)
        with ProgressBar(job.metric or "score") as bar:
            runner.on_trial, runner.on_stage = bar.update, bar.say
            runner.run(claim, file, began)
    except KeyboardInterrupt:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a second Ctrl-C must not cut this short
        claim.release("cancelled", stop_reason="cancelled")
        job = job_view(claim.db, claim.job.id)
        if as_json:
            print_json(job)
        stderr(f"Stopped. {job.trials_done} finished trials are kept. To go on: {go_on}")
        if job.can_finish:
            stderr(f"For a model from the best so far: {command(f'finish {job.id}', db)}")
        raise typer.Exit(_INTERRUPTED) from None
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
        stderr(f"Study {job.id} is {job.status}. Its trials are evaluated by your own program.")
        return
    if job.status != "succeeded":
        stderr(f"Error: Job {job.id} {job.status}. {job.error or ''}")
        raise typer.Exit(1)
    if output:
        saving.MODEL.save(output, model_file(database, job_id))
        stderr(f"\nThe model is in {output}.")
    else:
        stderr(f"\nTo save the model: {command(f'model {job.id} --output model.joblib', db)}")
