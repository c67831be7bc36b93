"""The commands that show and manage stored jobs."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import options as opt
from tuner.cli.connection import Connection
from tuner.cli.output import local_time, print_csv, print_json, print_table, stderr, stdout
from tuner.cli.summary import print_job, print_trial, print_warnings
from tuner.errors import InputError, NoDatabaseError
from tuner.jobs.views import JobView, Page
from tuner.store.records import JobFilter, JobStatus
from tuner.tuning.report import BESIDE_THE_SCORE, TrialView
from tuner.tuning.scores import Slice
from tuner.utils import saving
from tuner.utils.rounding import digits_to_tell_apart, result_text, score_text, settings_line


def jobs(
    connection: Connection,
    status: Annotated[JobStatus | None, typer.Option(help="Only those of this status.")] = None,
    started_by: Annotated[str | None, typer.Option(help="Only those of this key.")] = None,
    dataset: Annotated[
        int | None, typer.Option(help="Only those on this table, by its id.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="Only those whose name holds this.")] = None,
    as_json: opt.Json = False,
) -> None:
    """List the jobs, newest first."""
    wanted = JobFilter(status, started_by, dataset, name)
    try:
        found = connection.service.jobs(**vars(wanted))
    except NoDatabaseError as error:
        stderr(str(error))
        found = []
    page = Page(items=list(map(JobView.model_validate, found)))
    if as_json:
        print_json(page)
    elif not page.items:
        first = "No jobs yet. Start one with: tuner tune FILE --target COLUMN"
        stderr(first if wanted == JobFilter() else "No job matches.")
    else:
        rows = (
            [
                job.id,
                job.name,
                f"{job.state}, place {job.place}" if job.place else job.state,
                f"{job.trials_done}/{job.n_trials}" if job.n_trials else job.trials_done,
                job.metric,
                job.best and score_text(job.best.score, job.digits),
                local_time(job.created_at) + (f" by {job.started_by}" if job.started_by else ""),
            ]
            for job in page.items
        )
        print_table(["Job", "Name", "Status", "Trials", "Metric", "Best", "Started"], rows)


def show(
    connection: Connection,
    job: opt.Job,
    trial: Annotated[
        int | None, typer.Option(help="Show this trial instead, with its curve, notes and output.")
    ] = None,
    by: Annotated[
        str | None,
        typer.Option(help="Show the verdict's score for each value or range of this column."),
    ] = None,
    as_json: opt.Json = False,
) -> None:
    """Show a job's state, warnings, best settings and diagnosis."""
    job_id = connection.service.job_id(job)
    if by is not None:
        if trial is not None:
            raise InputError("Give either --trial or --by.")
        _show_slices(connection, job_id, by, as_json)
        return
    view: JobView | TrialView
    if trial is None:
        view = connection.job(job_id)
    else:
        view = TrialView.model_validate(connection.service.trial(job_id, trial))
    if as_json:
        print_json(view)
    elif isinstance(view, TrialView):
        print_trial(view.as_trial())
    else:
        print_warnings(view, but=BESIDE_THE_SCORE)
        print_job(connection, view)


def _show_slices(connection: Connection, job_id: int, column: str, as_json: bool) -> None:
    page = Page(items=list(map(Slice.model_validate, connection.service.slices(job_id, column))))
    if as_json:
        print_json(page)
        return
    rows = (
        [
            each.value,
            each.rows,
            score_text(each.score),
            each.note or f"{score_text(each.low)} to {score_text(each.high)}",
        ]
        for each in page.items
    )
    print_table([column, "Rows", str(connection.job(job_id).metric), "95% interval"], rows)


def held_out(
    connection: Connection, job: opt.Job, output: opt.CsvOutput = None, as_json: opt.Json = False
) -> None:
    """Write the rows of a job's verdict as CSV, each with its truth and its prediction."""
    connection.check_output(output, saving.HELD_OUT)
    job_id = connection.service.job_id(job)
    if output:
        saving.HELD_OUT.save(output, connection.service.held_out_csv(job_id).encode())
        stderr(f"The held-out rows are in {output}.")
    if as_json:
        print_json(Page(items=connection.service.held_out(job_id)))
    elif not output:
        print_csv([connection.service.held_out_csv(job_id)])


def trials(
    connection: Connection, job: opt.Job, output: opt.CsvOutput = None, as_json: opt.Json = False
) -> None:
    """List a job's trials."""
    connection.check_output(output, saving.TRIALS)
    job_id = connection.service.job_id(job)
    if output:
        saving.TRIALS.save(output, connection.service.trials_csv(job_id).encode())
        stderr(f"The trials are in {output}.")
        return
    page = Page(items=list(map(TrialView.model_validate, connection.service.trials(job_id))))
    if as_json:
        print_json(page)
        return
    scores = [trial.score for trial in page.items if not trial.violation]
    view = connection.job(job_id)
    digits = digits_to_tell_apart(view.objectives.best_first(scores))
    rows = (
        [
            trial.number,
            trial.particle,
            trial.state,
            result_text(trial.scores if trial.score is None else trial.score, digits),
            trial.curve[-1][0] if trial.curve else len(trial.fold_scores) or None,
            settings_line(trial.params) + (f"\n{trial.error}" if trial.error else ""),
        ]
        for trial in sorted(page.items, key=lambda trial: trial.number)
    )
    steps = "Steps" if view.kind == "study" else "Folds"
    print_table(["Trial", "Particle", "Status", "Score", steps, "Settings"], rows)


def report(
    connection: Connection,
    job: opt.Job,
    output: Annotated[Path | None, typer.Option(show_default="report-JOB.html")] = None,
) -> None:
    """Write a job's result and figures as one HTML file that opens offline."""
    job_id = connection.service.job_id(job)
    output = output or Path(f"report-{job_id}.html")
    connection.check_output(output, saving.REPORT)
    saving.REPORT.save(output, connection.service.report(job_id).encode())
    stdout(str(output))


def cancel(connection: Connection, job: opt.Job, as_json: opt.Json = False) -> None:
    """Stop a job wherever it runs, and keep its finished trials."""
    job_id = connection.service.job_id(job)
    cancelled = connection.service.cancel(job_id)
    stderr(f"Job {job_id} is cancelled.")
    if as_json:
        print_json(JobView.model_validate(cancelled))


def delete(connection: Connection, job: opt.Job, as_json: opt.Json = False) -> None:
    """Delete a job with its trials and its model, stopping it if it runs."""
    job_id = connection.service.job_id(job)
    connection.service.delete(job_id)
    stderr(f"Job {job_id} is deleted.")
