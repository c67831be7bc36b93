"""The commands that show and manage stored jobs."""

from pathlib import Path
from typing import Annotated

import typer

from tuner import saving
from tuner.cli import options as opt
from tuner.cli.output import print_json, print_table, stderr, stdout
from tuner.errors import NotFoundError
from tuner.rounding import digits_to_tell_apart, result_text, score_text, settings_line

app = typer.Typer()


@app.command()
def jobs(db: opt.Db = opt.DEFAULT_DB, as_json: opt.Json = False) -> None:
    """List the jobs, newest first."""
    from tuner.jobs.views import JobView, Page, job_page
    from tuner.store.database import existing_database

    try:
        page = job_page(existing_database(db))
    except NotFoundError as error:
        stderr(str(error))
        page = Page[JobView](items=[])
    if as_json:
        print_json(page)
    elif not page.items:
        stderr("No jobs yet. Start one with: tuner tune FILE --target COLUMN")
    else:
        rows = (
            [
                job.id,
                job.name,
                job.state,
                f"{job.trials_done}/{job.n_trials}" if job.n_trials else job.trials_done,
                job.metric,
                job.best and score_text(job.best.score, job.digits),
                f"{job.created_at.astimezone():%Y-%m-%d %H:%M}",
            ]
            for job in page.items
        )
        print_table(["Job", "Name", "Status", "Trials", "Metric", "Best", "Started"], rows)


@app.command()
def show(
    job: opt.Job,
    trial: Annotated[
        int | None, typer.Option(help="Show this trial instead, with its curve, notes and output.")
    ] = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
) -> None:
    """Show a job's state, warnings, best settings and diagnosis."""
    from tuner.cli.summary import print_job, print_trial, print_warnings
    from tuner.jobs.views import job_view, trial_view
    from tuner.tuning.report import BESIDE_THE_SCORE, TrialView

    database, job_id = opt.open_job(db, job)
    view = job_view(database, job_id) if trial is None else trial_view(database, job_id, trial)
    if as_json:
        print_json(view)
    elif isinstance(view, TrialView):
        print_trial(view.as_trial())
    else:
        print_warnings(view, but=BESIDE_THE_SCORE)
        print_job(database, view, db)


@app.command()
def trials(
    job: opt.Job,
    output: opt.CsvOutput = None,
    db: opt.Db = opt.DEFAULT_DB,
    as_json: opt.Json = False,
) -> None:
    """List a job's trials."""
    from tuner.jobs.views import job_view, trial_page

    if output:
        from tuner.jobs.results import trials_csv

        opt.check_output(output, saving.TRIALS, db)
        saving.TRIALS.save(output, trials_csv(*opt.open_job(db, job)).encode())
        stderr(f"The trials are in {output}.")
        return
    database, job_id = opt.open_job(db, job)
    page = trial_page(database, job_id)
    if as_json:
        print_json(page)
        return
    scores = [trial.score for trial in page.items if not trial.violation]
    view = job_view(database, job_id)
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


@app.command()
def report(
    job: opt.Job,
    output: Annotated[Path | None, typer.Option(show_default="report-JOB.html")] = None,
    db: opt.Db = opt.DEFAULT_DB,
) -> None:
    """Write a job's result and figures as one HTML file that opens offline."""
    from tuner.plots import pages

    database, job_id = opt.open_job(db, job)
    output = output or Path(f"report-{job_id}.html")
    opt.check_output(output, saving.REPORT, db)
    saving.REPORT.save(output, pages.report(database, job_id).encode())
    stdout(str(output))


@app.command()
def cancel(job: opt.Job, db: opt.Db = opt.DEFAULT_DB, as_json: opt.Json = False) -> None:
    """Stop a job wherever it runs, and keep its finished trials."""
    from tuner.jobs.views import job_view
    from tuner.store.jobs import cancel_job

    database, job_id = opt.open_job(db, job)
    cancel_job(database, job_id)
    stderr(f"Job {job_id} is cancelled.")
    if as_json:
        print_json(job_view(database, job_id))


@app.command()
def delete(job: opt.Job, db: opt.Db = opt.DEFAULT_DB, as_json: opt.Json = False) -> None:
    """Delete a job with its trials and its model, stopping it if it runs."""
    from tuner.store.jobs import delete_job

    database, job_id = opt.open_job(db, job)
    delete_job(database, job_id)
    stderr(f"Job {job_id} is deleted.")
