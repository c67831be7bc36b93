"""Routes for published models."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tuner.jobs.views import ModelView, Page
from tuner.tuning.settings import Request

from .parameters import CallersService, RetrySafeService

router = APIRouter(prefix="/models", tags=["published models"])


_EXPECTED = "Refuse with 409 unless the name now stands for this release, or with 0 for none."


class Publication(Request):
    job: int = Field(strict=False)
    expected_release: int | None = Field(default=None, ge=0, description=_EXPECTED)


class Rollback(Request):
    expected_release: int | None = Field(default=None, ge=0, description=_EXPECTED)
    to_release: int | None = Field(
        default=None, ge=1, description="Refuse with 409 unless the name would go back to this one."
    )


@router.get("")
def list_models(service: CallersService) -> Page[ModelView]:
    """List the published models in the order of their names, on one page."""
    return Page(items=service.models())


@router.get("/{name}")
def get_model(service: CallersService, name: str) -> ModelView:
    return service.model(name)


@router.put("/{name}")
def publish(service: RetrySafeService, name: str, publication: Publication) -> ModelView:
    """Let the name stand for the job's model as it is now."""
    return service.publish(publication.job, name, expected_release=publication.expected_release)


@router.post("/{name}/rollback")
def roll_back(service: RetrySafeService, name: str, rollback: Rollback | None = None) -> ModelView:
    """Go back to the model that the name stood for before."""
    return service.rollback(name, **dict(rollback or Rollback()))


@router.delete("/{name}", status_code=204)
def unpublish(
    service: RetrySafeService,
    name: str,
    expected_release: Annotated[int | None, Query(ge=0, description=_EXPECTED)] = None,
) -> None:
    """Remove the name and its history. The jobs stay."""
    service.unpublish(name, expected_release=expected_release)
