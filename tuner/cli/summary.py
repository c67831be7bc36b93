"""A job in words."""

from tuner.cli.output import command, rounded, stderr, stdout
from tuner.jobs.insight import job_diagnosis
from tuner.jobs.views import JobView
from tuner.store.database import Database

_STOPS = {
    "n_trials": "the trial budget was used up",
    "time_budget": "the time budget was used up",
    "exhausted": "every setting in the space was tried",
    "target_score": "the target score was reached",
    "patience": "the best score stopped improving",
    "min_spread": "the swarm converged",
}


def status_of(job: JobView) -> str:
    return "interrupted" if job.interrupted else job.status


def describe_setup(job: JobView) -> str:
    if job.kind != "table":
        return (
            f"{job.kind.capitalize()} to {job.direction} {job.metric or 'a score'}, seed {job.seed}"
        )
    return (
        f"{(job.task or '').capitalize()} of {job.target!r} with model {job.model}, scored by "
        f"{job.metric} on {job.validation}, seed {job.seed}"
    )


def print_warnings(job: JobView) -> None:
    for warning in job.warnings:
        stderr(f"Warning: {warning.message}", "yellow")


def print_job(database: Database, job: JobView, db: str) -> None:
    stop = f"; {_STOPS[job.stop_reason]}" if job.stop_reason in _STOPS else ""
    stdout(f"Job {job.id}, {job.name}: {status_of(job)}", "bold")
    stdout(describe_setup(job))
    stdout(f"{job.trials_done} trials in {job.seconds:.1f} s{stop}")
    if job.error:
        stdout(job.error, "red")
    if job.best:
        kind = "" if job.kind == "study" else "cross-validated "
        score = f"{kind}{job.metric or 'score'}: {rounded(job.best.score)}"
        stdout(f"\nBest {score} (trial {job.best.number})", "bold")
        for name, value in job.best.params.items():
            stdout(f"  {name} = {rounded(value) or value}")
    for finding in job_diagnosis(database, job.id).findings:
        stdout(f"\n{finding.message} {finding.advice}")
    if job.kind == "table" and status_of(job) in ("interrupted", "cancelled"):
        stdout(f"\nTo go on: {command(f'resume {job.id}', db)}")
