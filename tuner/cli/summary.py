"""A job in words."""

from collections.abc import Container

from tuner.cli.output import command, print_table, stderr, stdout
from tuner.jobs.insight import job_diagnosis
from tuner.jobs.views import FINISH_CODES, STOPS, JobView
from tuner.models.verdict import Verdict
from tuner.rounding import rounded, setting
from tuner.store.database import Database

BESIDE_THE_SCORE = ("suspicious", "time_order", "repeated_entities", "no_verdict", *FINISH_CODES)
"""Warnings that change how the score should be read."""


def print_warnings(job: JobView, but: Container[str] = ()) -> None:
    for warning in job.warnings:
        if warning.code not in but:
            stderr(f"Warning: {warning.message}", "yellow")


def _print_verdict(verdict: Verdict, metric: str | None) -> None:
    stdout(f"\n{verdict.sentence}", "bold")
    stdout(f"  {metric} on {verdict.rows} rows that tuning never saw:")
    gain = f"{verdict.tuned - verdict.default:+.3g}"
    between = f"95% interval {verdict.gain_low:+.3g} to {verdict.gain_high:+.3g}"
    stdout(f"  tuned    {rounded(verdict.tuned)}  ({gain} over default, {between})")
    stdout(f"  default  {rounded(verdict.default)}")
    stdout(f"  dummy    {rounded(verdict.dummy)}")


def print_job(database: Database, job: JobView, db: str) -> None:
    stop = f"; {STOPS[job.stop_reason]}" if job.stop_reason in STOPS else ""
    stdout(f"Job {job.id}, {job.name}: {job.state}", "bold")
    stdout(job.setup)
    stdout(f"{job.trials_done} trials in {job.seconds:.1f} s{stop}")
    if job.error:
        stdout(job.error, "red")
    if job.verdict:
        _print_verdict(job.verdict, job.metric)
    for warning in job.warnings:
        if warning.code in BESIDE_THE_SCORE:
            stdout(f"\n{warning.message}", "yellow")
    if job.families:
        stdout()
        rows = (
            [f.model, f.trials, f"about {rounded(f.score)}" if f.is_estimate else f.score]
            for f in job.families
        )
        print_table(["Family", "Trials", "Its best in the search"], rows)
    if job.best:
        whose = "" if job.kind == "study" else ", the search's own cross-validated score"
        score = f"{job.metric or 'score'} {rounded(job.best.score)}{whose}"
        stdout(f"\nBest settings (trial {job.best.number}; {score}):", "bold")
        lines = [f"  {name} = {setting(value)}" for name, value in job.best.params.items()]
        stdout(f"\n{job.code}" if job.code else "\n".join(lines))
    for finding in job_diagnosis(database, job.id).findings:
        stdout(f"\n{finding.message} {finding.advice}")
    if job.kind == "table" and job.state in ("interrupted", "cancelled"):
        stdout(f"\nTo go on: {command(f'resume {job.id}', db)}")
