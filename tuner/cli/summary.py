"""A job in words."""

from collections.abc import Container

from tuner.cli.output import command, stderr, stdout
from tuner.jobs.diagnosis import job_diagnosis
from tuner.jobs.views import JobView
from tuner.store.database import Database

_STYLES = {"heading": "bold", "warning": "yellow", "error": "red"}


def print_warnings(job: JobView, but: Container[str] = ()) -> None:
    for warning in job.warnings:
        if warning.code not in but:
            stderr(f"Warning: {warning.message}", "yellow")


def print_job(database: Database, job: JobView, db: str) -> None:
    gap = ""
    for paragraph in job.paragraphs():
        stdout(gap + paragraph.text, _STYLES.get(paragraph.tone))
        gap = "" if paragraph.tone == "heading" else "\n"
    for finding in job_diagnosis(database, job.id).findings:
        stdout(f"\n{finding.message} {finding.advice}")
    if job.kind == "table" and job.state in ("interrupted", "cancelled"):
        stdout(f"\nTo go on: {command(f'resume {job.id}', db)}")
    if job.can_finish:
        stdout(f"For a model from the best trial and all rows: {command(f'finish {job.id}', db)}")
