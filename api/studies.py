"""Routes for studies whose trials the caller evaluates."""

from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from tuner.tuning.report import TrialView
from tuner.tuning.settings import Request

from .parameters import RetryKey, Service

router = APIRouter(prefix="/jobs/{job}", tags=["ask and tell"])


class Lease(BaseModel):
    lease_seconds: float = Field(description="Tell or renew within this time to keep the trial.")


class AskedTrial(TrialView, Lease):
    pass


class Result(Request):
    """Either a score or an error."""

    score: float | None = None
    error: str | None = Field(default=None, min_length=1)


@router.post("/ask", response_model=AskedTrial, responses={204: {"description": "None is left."}})
def ask(service: Service, job: int, retry_key: RetryKey = None) -> AskedTrial | Response:
    """The next trial. It never waits."""
    trial, seconds = service.studies.ask(job, retry_key)
    return AskedTrial(**vars(trial), lease_seconds=seconds) if trial else Response(status_code=204)


@router.post("/trials/{number}/tell")
def tell(service: Service, job: int, number: int, result: Result) -> TrialView:
    """The first result wins. The same again is accepted, and another is 409."""
    return TrialView.of(service.studies.tell(job, number, result.score, result.error))


@router.post("/trials/{number}/renew")
def renew(service: Service, job: int, number: int) -> Lease:
    return Lease(lease_seconds=service.studies.renew(job, number))
