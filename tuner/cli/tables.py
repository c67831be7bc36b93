"""The commands that read a table without tuning on it."""

import sys
from typing import Annotated

import typer

from tuner import saving
from tuner.cli import options as opt
from tuner.cli.output import print_json, print_table, stderr, stdout

app = typer.Typer()


@app.command()
def inspect(
    file: opt.TableFile,
    as_json: opt.Json = False,
    db: Annotated[str | None, typer.Option(hidden=True)] = None,  # every command accepts it
    encoding: opt.Encoding = None,
    sheet: opt.Sheet = None,
    header_line: opt.HeaderLine = None,
    decimal: opt.Decimal = None,
    dates: opt.Dates = None,
    missing: opt.Missing = None,
    category: opt.Category = None,
    number: opt.Number = None,
) -> None:
    """Show how a table's columns are read."""
    given = locals().copy()
    from tuner.tables.description import TableDescription
    from tuner.tables.options import ReadingOptions
    from tuner.tables.table import read_table

    table = read_table(file.read_bytes(), opt.from_options(ReadingOptions, given))
    described = TableDescription(name=file.name, **table.describe())
    for note in described.notes:
        stderr(f"Note: {note}", "yellow")
    if as_json:
        print_json(described)
        return
    stdout(f"{described.rows} rows, {len(described.columns)} columns\n")
    rows = ([c.name, c.kind, c.missing, c.distinct, c.values] for c in described.columns)
    print_table(["Column", "Kind", "Missing", "Distinct", "Values"], rows)


@app.command()
def predict(
    job: opt.Job,
    file: opt.TableFile,
    output: opt.CsvOutput = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
    encoding: opt.Encoding = None,
    sheet: opt.Sheet = None,
    header_line: opt.HeaderLine = None,
    decimal: opt.Decimal = None,
    dates: opt.Dates = None,
    missing: opt.Missing = None,
) -> None:
    """Predict each row of a table with a job's model, as CSV."""
    given = locals().copy()
    from tuner.jobs import results
    from tuner.tables.options import ReadingOptions

    opt.check_output(output, saving.PREDICTIONS, db, file)
    reading = opt.from_options(ReadingOptions, given)
    predicted = results.predict(*opt.open_job(db, job), file.read_bytes(), reading)
    for note in predicted.view.notes:
        stderr(f"Note: {note}", "yellow")
    if output:
        saving.PREDICTIONS.save(output, predicted.to_csv().encode())
        stderr(f"{len(predicted.view.predictions)} predictions are in {output}.")
    if as_json:
        print_json(predicted.view)
    elif not output:
        sys.stdout.write(predicted.to_csv().replace("\r\n", "\n"))
