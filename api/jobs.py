"""Routes for jobs, their history and their results."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from tuner.jobs import views
from tuner.jobs.create import submit
from tuner.jobs.settings import TuneSettings
from tuner.store.jobs import cancel_job, delete_job
from tuner.store.schema import LARGEST_ID

from .parameters import PAGE_SIZE, After, Db, Limit

router = APIRouter(prefix="/jobs", tags=["jobs"])

_BINARY = "application/octet-stream"


class TuneRequest(TuneSettings):
    """Tuning a model on an uploaded table. Without a budget it runs 60 trials."""

    dataset: int = Field(strict=False)


@router.post("", status_code=201)
def create_job(db: Db, request: TuneRequest) -> views.JobView:
    return views.job_view(db, submit(db, request.dataset, request))


@router.get("")
def list_jobs(db: Db, after: After = None, limit: Limit = PAGE_SIZE) -> views.Page[views.JobView]:
    """Newest first."""
    return views.job_page(db, after, limit)


@router.get("/{job}")
def get_job(db: Db, job: int) -> views.JobView:
    return views.job_view(db, job)


@router.delete("/{job}", status_code=204)
def remove_job(db: Db, job: int) -> None:
    """Delete a job with its trials and its model, stopping it if it runs."""
    delete_job(db, job)


@router.post("/{job}/cancel")
def cancel(db: Db, job: int) -> views.JobView:
    """Stop a job and keep its finished trials."""
    cancel_job(db, job)
    return views.job_view(db, job)


@router.get("/{job}/trials")
def list_trials(
    db: Db,
    job: int,
    after: After = None,
    limit: Limit = PAGE_SIZE,
    particle: Annotated[int | None, Query(ge=0, le=LARGEST_ID)] = None,
) -> views.Page[views.TrialView]:
    """In the order of their last change: a trial that was listed as running comes again."""
    return views.trial_page(db, job, after, limit, particle)


@router.get("/{job}/particles")
def list_particles(
    db: Db, job: int, after: After = None, limit: Limit = PAGE_SIZE
) -> views.Page[views.ParticleView]:
    """Where each particle is, and the best that it has found."""
    return views.particle_page(db, job, after, limit)


@router.get("/{job}/model", response_class=Response, responses={200: {"content": {_BINARY: {}}}})
def download_model(db: Db, job: int) -> Response:
    """The best model, fitted on all rows, as a joblib file."""
    headers = {"Content-Disposition": f'attachment; filename="model-{job}.joblib"'}
    return Response(views.model_file(db, job), media_type=_BINARY, headers=headers)
