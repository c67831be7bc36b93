"""The commands that read a table without tuning on it."""

import signal
from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.model_options import options_from
from tuner.cli.output import print_csv, print_json, print_table, stderr, stdout
from tuner.errors import NotFoundError
from tuner.tables.options import ReadingOptions
from tuner.utils import saving


@options_from(ReadingOptions, "reading", opt.READING)
def inspect(
    file: opt.TableFile,
    reading: ReadingOptions,
    as_json: opt.Json = False,
    db: Annotated[str | None, typer.Option(hidden=True)] = None,  # every command accepts these
    server: Annotated[str | None, typer.Option(hidden=True)] = None,
) -> None:
    """Show how a table's columns are read."""
    from tuner.tables.reading.grid import Source
    from tuner.tables.table import TableDescription, read_table

    described = TableDescription.of(file.name, read_table(Source(file.read_bytes(), reading)))
    for note in described.notes:
        stderr(f"Note: {note}", "yellow")
    if as_json:
        print_json(described)
        return
    stdout(f"{described.rows} rows, {len(described.columns)} columns\n")
    rows = ([c.name, c.kind, c.missing, c.distinct, c.values] for c in described.columns)
    print_table(["Column", "Kind", "Missing", "Distinct", "Values"], rows)


@options_from(ReadingOptions, "reading", opt.READING, without=["category", "number"])
def predict(
    connection: Connection,
    job: opt.Job,
    file: opt.TableFile,
    reading: ReadingOptions,
    threshold: Annotated[
        float | None, typer.Option(help="For two classes, replaces the model's threshold.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(help="For a regression, add ends that hold this share of the truths: 0.9."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each column's share of each prediction.")
    ] = False,
    label: Annotated[
        str | None, typer.Option(help="With --explain, the class whose probability is explained.")
    ] = None,
    published: Annotated[
        bool, typer.Option("--published", help="JOB is the name of a published model.")
    ] = False,
    output: opt.CsvOutput = None,
    as_json: opt.Json = False,
) -> None:
    """Predict each row of a table with a job's model, as CSV."""
    from tuner.jobs.views import Predictions  # `inspect` needs nothing of the store

    connection.check_output(output, saving.PREDICTIONS, file)
    model = job if published else _job_id(connection, job)
    if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:  # it would leave the partial file
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = reading.model_dump(exclude_defaults=True)
    prediction = connection.service.prediction(
        model, file, threshold=threshold, interval=interval, explain=explain, label=label, **options
    )
    view = Predictions.model_validate(prediction.view()) if as_json else None
    if output:
        saving.PREDICTIONS.save(output, map(str.encode, prediction.csv_parts()))
    elif not as_json:
        print_csv(prediction.csv_parts())
    for note in prediction.notes:
        stderr(f"Note: {note}", "yellow")
    if output:
        stderr(f"The predictions are in {output}.")
    if view:
        print_json(view)


def _job_id(connection: Connection, job: str) -> int:
    try:
        return connection.service.job_id(job)
    except NotFoundError as error:
        raise NotFoundError(f"{error} For a published model, add --published.") from None
