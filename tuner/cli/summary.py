"""A job in words."""

from collections.abc import Container

from tuner.cli.output import command, print_table, stderr, stdout
from tuner.jobs.insight import job_diagnosis
from tuner.jobs.views import FINISH_CODES, STOPS, JobView
from tuner.models.verdict import Verdict
from tuner.rounding import exact_setting, score_text
from tuner.store.database import Database

BESIDE_THE_SCORE = (
    "task",
    "suspicious",
    "time_order",
    "repeated_entities",
    "no_verdict",
    *FINISH_CODES,
)
"""Warnings that change how the score should be read."""


def print_warnings(job: JobView, but: Container[str] = ()) -> None:
    for warning in job.warnings:
        if warning.code not in but:
            stderr(f"Warning: {warning.message}", "yellow")


def _print_verdict(verdict: Verdict, metric: str | None) -> None:
    stdout(f"\n{verdict.sentence}", "bold")
    stdout(f"  {metric} {verdict.basis}:")
    gain = f"{verdict.tuned - verdict.default:+.3g}"
    between = f"95% interval {verdict.gain_low:+.3g} to {verdict.gain_high:+.3g}"
    tuned = score_text(verdict.tuned, verdict.digits)
    stdout(f"  tuned    {tuned}  ({gain} over default, {between})")
    stdout(f"  default  {score_text(verdict.default, verdict.digits)}")
    stdout(f"  dummy    {score_text(verdict.dummy)}")
    for other in verdict.other_splits:
        if other.tuned is not None:
            stdout(f"  {metric} {other.where} ({other.rows} rows):")
            stdout(f"  tuned    {score_text(other.tuned)}")
            stdout(f"  dummy    {score_text(other.dummy)}")


def print_job(database: Database, job: JobView, db: str) -> None:
    stop = f"; {STOPS[job.stop_reason]}" if job.stop_reason in STOPS else ""
    stdout(f"Job {job.id}, {job.name}: {job.state}", "bold")
    stdout(job.setup)
    stdout(f"{job.trials_done} trials in {job.seconds:.1f} s{stop}")
    if job.error:
        stdout(job.error, "red")
    if job.verdict:
        _print_verdict(job.verdict, job.metric)
    for note in job.model_notes:
        stdout(f"\n{note}", "yellow")
    for warning in job.warnings:
        if warning.code in BESIDE_THE_SCORE:
            stdout(f"\n{warning.message}", "yellow")
    if job.families:
        stdout()
        rows = (
            [f.model, f.trials, "about " * f.is_estimate + score_text(f.score, job.digits)]
            for f in job.families
        )
        print_table(["Family", "Trials", "Its best in the search"], rows)
    if job.best:
        whose = "" if job.kind == "study" else ", the search's own cross-validated score"
        score = f"{job.metric or 'score'} {score_text(job.best.score, job.digits)}{whose}"
        stdout(f"\nBest settings (trial {job.best.number}; {score}):", "bold")
        for name, value in job.best.params.items():
            stdout(f"  {name} = {exact_setting(value)}")
    if job.labelling:
        stdout(f"\n{job.labelling}")
    for finding in job_diagnosis(database, job.id).findings:
        stdout(f"\n{finding.message} {finding.advice}")
    if job.kind == "table" and job.state in ("interrupted", "cancelled"):
        stdout(f"\nTo go on: {command(f'resume {job.id}', db)}")
    if job.can_finish:
        stdout(f"For a model from the best trial and all rows: {command(f'finish {job.id}', db)}")
