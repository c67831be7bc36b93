"""Printing a job, a trial or a Pareto front for a person to read."""

from collections.abc import Container

from pydantic import TypeAdapter

from tuner.cli.connection import Connection
from tuner.cli.output import print_table, stderr, stdout
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial
from tuner.jobs.views import JobView
from tuner.swarm.diagnosis import Diagnosis
from tuner.tuning.report import TrialView
from tuner.utils.rounding import exact_setting, result_text, score_text, settings_line

_STYLES = {"heading": "bold", "warning": "yellow", "error": "red"}


def print_warnings(job: JobView, but: Container[str] = ()) -> None:
    """Print the job's warnings, except those whose code is in `but`."""
    for warning in job.warnings:
        if warning.code not in but:
            stderr(f"Warning: {warning.message}", "yellow")


def print_paragraphs(job: JobView) -> None:
    gap = ""
    for paragraph in job.paragraphs():
        stdout(gap + paragraph.text, _STYLES.get(paragraph.tone))
        gap = "" if paragraph.tone == "heading" else "\n"


def print_front(objectives: Objectives, trials: list[Trial]) -> None:
    if len(objectives) > 1 and trials:
        stdout("\nThe front, where a gain in one objective costs in another:", "bold")
        rows = (
            [
                trial.number,
                *map(score_text, (trial.scores or {}).values()),
                settings_line(trial.params),
            ]
            for trial in trials
        )
        print_table(["Trial", *objectives.names, "Settings"], rows)


def print_trial(trial: Trial) -> None:
    stdout(f"Trial {trial.number}: {trial.state} {result_text(trial.result)}".strip(), "bold")
    if trial.error:
        stdout(trial.error, "red")
    parts: dict[str, list[tuple[object, object]]] = {
        "Settings": [(name, exact_setting(value)) for name, value in trial.params.items()],
        "Folds": list(zip(trial.folds, map(score_text, trial.fold_scores), strict=True)),
        "Steps": [(step, result_text(score)) for step, score in trial.curve.items()],
        "Notes": [(name, note) for name, note in trial.notes.items() if name != "output"],
    }
    for heading, pairs in parts.items():
        if pairs:
            stdout(f"\n{heading}:", "bold")
            stdout("\n".join(f"  {name}: {value}" for name, value in pairs))
    if output := trial.notes.get("output"):
        stdout("\nThe end of its output:", "bold")
        stdout(str(output))


def print_job(connection: Connection, job: JobView) -> None:
    """Print a job's result, front and diagnosis, and the commands that would continue it."""
    print_paragraphs(job)
    if len(job.objectives) > 1:
        front = map(TrialView.model_validate, connection.service.front(job.id))
        print_front(job.objectives, [trial.as_trial() for trial in front])
    diagnosis = TypeAdapter(Diagnosis).validate_python(connection.service.diagnosis(job.id))
    for finding in diagnosis.findings:
        stdout(f"\n{finding.message} {finding.advice}")
    if job.kind == "table" and job.state in ("interrupted", "cancelled"):
        stdout(f"\nTo go on: {connection.command(f'resume {job.id}')}")
    if job.can_finish:
        finish = connection.command(f"finish {job.id}")
        stdout(f"For a model from the best trial and all rows: {finish}")
