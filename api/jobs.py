"""Routes for jobs, their history and their results."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends, Query, Response
from pydantic import Discriminator, Tag

from tuner.engine.trial import TrialStatus
from tuner.engine.values import Json
from tuner.errors import blaming
from tuner.jobs.submit import StudySettings, TuneRequest
from tuner.jobs.views import JobView, Page, ParticleView
from tuner.store.records import LARGEST_ID, JobFilter
from tuner.swarm.diagnosis import Diagnosis
from tuner.tuning.mistakes import Errors
from tuner.tuning.report import TrialView
from tuner.tuning.scores import Slice
from tuner.tuning.settings import Budget

from .parameters import After, CallersService, Limit, RetrySafeService, page_of
from .rendering import download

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
def create_job(service: RetrySafeService, request: JobRequest) -> JobView:
    """Tune a model on a dataset, or start a study that the caller evaluates."""
    return service.submit(request)


@router.get("")
def list_jobs(
    service: CallersService,
    wanted: Annotated[JobFilter, Depends()],
    limit: Limit,
    after: After = None,
) -> Page[JobView]:
    """List the jobs, newest first.

    `name` matches any part of a name, whatever its case, accents and spaces.
    """
    found = service.jobs(**vars(wanted), after=after, limit=limit + 1)
    return page_of(found, limit, lambda job: job.id)


@router.get("/{job}")
def get_job(service: CallersService, job: int) -> JobView:
    return service.job(job)


@router.delete("/{job}", status_code=204)
def remove_job(service: CallersService, job: int) -> None:
    """Delete a job with its trials and its model, stopping it if it runs.

    A job cannot be deleted while its model is published.
    """
    service.delete(job)


@router.post("/{job}/cancel")
def cancel(service: RetrySafeService, job: int) -> JobView:
    """Stop a job and keep its finished trials."""
    return service.cancel(job)


@router.post("/{job}/resume")
def resume(service: RetrySafeService, job: int, budget: Budget | None = None) -> JobView:
    """Go on from the last finished trial, perhaps with a larger budget.

    If the job's space is one that only an earlier release took, the reply is a new job from it.
    """
    return service.resume(job, **dict(budget or Budget()))


@router.post("/{job}/finish")
def finish(service: RetrySafeService, job: int) -> JobView:
    """Run no more trials, and make the model and the verdict from the best so far, on all rows."""
    return service.finish(job)


@router.get("/{job}/diagnosis")
def get_diagnosis(service: CallersService, job: int) -> Diagnosis:
    """Get the swarm's spread, speed and best score in each round, with advice on its settings."""
    return service.diagnosis(job)


@router.get("/{job}/trials")
def list_trials(
    service: CallersService,
    job: int,
    limit: Limit,
    after: After = None,
    particle: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
    status: TrialStatus | None = None,
) -> Page[TrialView]:
    """List the trials in the order of their last change.

    A trial that was listed as running comes again when it ends.
    """
    found = service.trials(job, particle=particle, status=status, after=after, limit=limit + 1)
    return page_of(found, limit, lambda trial: trial.cursor)


@router.get("/{job}/trials/{number}")
def get_trial(service: CallersService, job: int, number: int) -> TrialView:
    return service.trial(job, number)


@router.get("/{job}/front")
def list_front(service: CallersService, job: int) -> Page[TrialView]:
    """List the trials that no other beats in one objective without losing in another."""
    return Page(items=service.front(job))


@router.get("/{job}/particles")
def list_particles(
    service: CallersService, job: int, limit: Limit, after: After = None
) -> Page[ParticleView]:
    """List where each particle is, and the best trial that it has found."""
    found = service.particles(job, after=after, limit=limit + 1)
    return page_of(found, limit, lambda view: view.particle)


@router.get("/{job}/errors")
def get_errors(service: CallersService, job: int) -> Errors:
    """Get the model's errors on the verdict's rows."""
    return service.errors(job)


@router.get("/{job}/held-out")
def list_held_out(service: CallersService, job: int) -> Page[Json]:
    """List all the verdict's rows.

    Each has its position `row` in the table or the test table, the `truth`, the `prediction`, and
    any `probability_CLASS` and `weight`.
    """
    return Page(items=service.held_out(job))


@router.get(
    "/{job}/held-out.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def download_held_out(service: CallersService, job: int) -> Response:
    return download(service.held_out_csv(job), f"held-out-{job}.csv", "text/csv")


@router.get("/{job}/slices")
def list_slices(service: CallersService, job: int, by: str) -> Page[Slice]:
    """List the verdict's score, with a 95% interval, for each value or range of the column `by`."""
    with blaming("by"):
        return Page(items=service.slices(job, by))


@router.get(
    "/{job}/code", response_class=Response, responses={200: {"content": {_PYTHON: {}, _BINARY: {}}}}
)
def download_code(
    service: CallersService, job: int, format: Literal["py", "zip"] = "py"
) -> Response:
    """Download a script that trains the model again, without swarm-tuner.

    The zip file has the short script, its helpers and any table that it needs. `py` joins the
    script and its helpers into one file, and `code/table` returns that table.
    """
    script, name = service.script(job), f"train-{job}"
    if format == "zip":
        return download(script.zipped(f"{name}.py"), f"{name}.zip", _BINARY)
    return download(script.joined(), f"{name}.py", _PYTHON)


@router.get(
    "/{job}/code/table", response_class=Response, responses={200: {"content": {_BINARY: {}}}}
)
def download_training_table(service: CallersService, job: int) -> Response:
    """Download the model's rows and columns, as they were read, in a Parquet file."""
    name, content = service.training_table(job)
    return download(content, name, _BINARY)


@router.get("/{job}/model", response_class=Response, responses={200: {"content": {_BINARY: {}}}})
def download_model(
    service: CallersService, job: int, format: Literal["joblib", "mlflow"] = "joblib"
) -> Response:
    """Download the best model, fitted on all rows, as a joblib file or a zipped MLflow folder."""
    name = f"model-{job}.{'zip' if format == 'mlflow' else 'joblib'}"
    return download(service.model_file(job, format), name, _BINARY)


@router.get(
    "/{job}/trials.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}}
)
def download_trials(service: CallersService, job: int) -> Response:
    return download(service.trials_csv(job), f"trials-{job}.csv", "text/csv")


@router.get(
    "/{job}/report", response_class=Response, responses={200: {"content": {"text/html": {}}}}
)
def download_report(service: CallersService, job: int) -> Response:
    """Download the result and the figures as one HTML file that opens offline."""
    return download(service.report(job), f"report-{job}.html", "text/html")
