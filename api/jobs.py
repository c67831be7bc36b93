"""Routes for jobs, their history and their results."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Query, Response
from pydantic import Discriminator, Tag

from tuner.engine.trial import TrialStatus
from tuner.export.mlflow_model import zipped_for_mlflow
from tuner.export.script import Script, copy_name, copy_of_table
from tuner.jobs import views
from tuner.jobs.diagnosis import job_diagnosis
from tuner.jobs.loading import load_model
from tuner.jobs.requests import StudySettings, TuneRequest
from tuner.jobs.results import finished_job, job_errors
from tuner.jobs.resume import requeue
from tuner.jobs.submit import submit
from tuner.jobs.trials_file import trials_csv
from tuner.plots.pages import report
from tuner.store.jobs import cancel_job, delete_job
from tuner.store.records import LARGEST_ID, JobFilter
from tuner.swarm.diagnosis import Diagnosis
from tuner.tuning.mistakes import Errors
from tuner.tuning.report import TrialView
from tuner.tuning.settings import Budget

from .downloads import download
from .parameters import After, Caller, Db, Limit, RetryKey, Service

router = APIRouter(prefix="/jobs", tags=["jobs"])

_BINARY, _PYTHON = "application/octet-stream", "text/x-python"


def _kind(body: object) -> str:
    is_study = (
        isinstance(body, dict) and "space" in body and not body.keys() & {"dataset", "target"}
    )
    return "study" if is_study else "table"


JobRequest = Annotated[
    Annotated[TuneRequest, Tag("table")] | Annotated[StudySettings, Tag("study")],
    Body(discriminator=Discriminator(_kind)),
]


@router.post("", status_code=201)
def create_job(
    service: Service, caller: Caller, request: JobRequest, retry_key: RetryKey
) -> views.JobView:
    """Tune a model on a dataset, or start a study that the caller evaluates."""
    return views.job_view(
        service.db, submit(service.db, request, service.limits, caller, retry_key)
    )


@router.get("")
def list_jobs(
    db: Db, wanted: Annotated[JobFilter, Depends()], limit: Limit, after: After = None
) -> views.Page[views.JobView]:
    """Newest first. `name` matches any part, whatever its case, accents and spaces."""
    return views.job_page(db, wanted, after, limit)


@router.get("/{job}")
def get_job(db: Db, job: int) -> views.JobView:
    return views.job_view(db, job)


@router.delete("/{job}", status_code=204)
def remove_job(db: Db, job: int) -> None:
    """Delete a job with its trials and its model, stopping it if it runs. Refused if published."""
    delete_job(db, job)


@router.post("/{job}/cancel")
def cancel(db: Db, job: int, retry_key: RetryKey) -> views.JobView:
    """Stop a job and keep its finished trials."""
    cancel_job(db, job, retry_key)
    return views.job_view(db, job)


@router.post("/{job}/resume")
def resume(
    service: Service, job: int, retry_key: RetryKey, budget: Budget | None = None
) -> views.JobView:
    """Go on from the last finished trial, perhaps with a larger budget."""
    requeue(service.db, job, budget or Budget(), service.limits, retry_key)
    return views.job_view(service.db, job)


@router.post("/{job}/finish")
def finish(service: Service, job: int, retry_key: RetryKey) -> views.JobView:
    """Run no more trials, and make the model and the verdict from the best so far, on all rows."""
    requeue(service.db, job, None, service.limits, retry_key)
    return views.job_view(service.db, job)


@router.get("/{job}/diagnosis")
def get_diagnosis(db: Db, job: int) -> Diagnosis:
    """Spread, speed and best score round by round, and what they say about the settings."""
    return job_diagnosis(db, job)


@router.get("/{job}/trials")
def list_trials(
    db: Db,
    job: int,
    limit: Limit,
    after: After = None,
    particle: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
    status: TrialStatus | None = None,
) -> views.Page[TrialView]:
    """In the order of their last change: a trial that was listed as running comes again."""
    return views.trial_page(db, job, after, limit, particle, status)


@router.get("/{job}/trials/{number}")
def get_trial(db: Db, job: int, number: int) -> TrialView:
    return views.trial_view(db, job, number)


@router.get("/{job}/front")
def list_front(db: Db, job: int) -> views.Page[TrialView]:
    """The trials that no other beats in one objective without losing in another, on one page."""
    return views.Page(items=list(map(TrialView.of, views.front(db, job))))


@router.get("/{job}/particles")
def list_particles(
    db: Db, job: int, limit: Limit, after: After = None
) -> views.Page[views.ParticleView]:
    """Where each particle is, and the best that it has found."""
    return views.particle_page(db, job, after, limit)


@router.get("/{job}/errors")
def get_errors(db: Db, job: int) -> Errors:
    """How the model errs on the verdict's rows."""
    return job_errors(db, job)


@router.get("/{job}/code", response_class=Response, responses={200: {"content": {_PYTHON: {}}}})
def download_code(db: Db, job: int) -> Response:
    """A script that trains the model again, without swarm-tuner.

    Where pandas alone would misread the job's file, its `TABLE` is the file of `code/table`.
    """
    return download(Script.of(finished_job(db, job)).text, f"train-{job}.py", _PYTHON)


@router.get(
    "/{job}/code/table", response_class=Response, responses={200: {"content": {_BINARY: {}}}}
)
def download_training_table(db: Db, job: int) -> Response:
    """The model's rows and columns as they were read, as Parquet."""
    finished = finished_job(db, job)
    return download(copy_of_table(finished), copy_name(finished), _BINARY)


@router.get("/{job}/model", response_class=Response, responses={200: {"content": {_BINARY: {}}}})
def download_model(db: Db, job: int, format: Literal["joblib", "mlflow"] = "joblib") -> Response:
    """The best model, fitted on all rows: a joblib file, or an MLflow folder in a zip file."""
    if format == "mlflow":
        return download(zipped_for_mlflow(load_model(db, job)), f"model-{job}.zip", _BINARY)
    return download(views.model_file(db, job), f"model-{job}.joblib", _BINARY)


@router.get(
    "/{job}/trials.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def download_trials(db: Db, job: int) -> Response:
    return download(trials_csv(db, job), f"trials-{job}.csv", "text/csv")


@router.get(
    "/{job}/report", response_class=Response, responses={200: {"content": {"text/html": {}}}}
)
def download_report(db: Db, job: int) -> Response:
    """The result and the figures as one file that opens offline."""
    return download(report(db, job), f"report-{job}.html", "text/html")
