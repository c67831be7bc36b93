"""Routes for published models."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from tuner.jobs.published import ModelView, model_view, model_views
from tuner.jobs.views import Page
from tuner.store import releases
from tuner.tuning.settings import Request

from .parameters import Caller, Db, RetryKey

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
def list_models(db: Db) -> Page[ModelView]:
    """By name, on one page."""
    return Page(items=model_views(db))


@router.get("/{name}")
def get_model(db: Db, name: str) -> ModelView:
    return model_view(db, name)


@router.put("/{name}")
def publish(
    db: Db, caller: Caller, name: str, publication: Publication, retry_key: RetryKey
) -> ModelView:
    """Let the name stand for the job's model as it is now."""
    releases.publish(db, name, publication.job, caller, publication.expected_release, retry_key)
    return model_view(db, name)


@router.post("/{name}/rollback")
def roll_back(
    db: Db, caller: Caller, name: str, retry_key: RetryKey, rollback: Rollback | None = None
) -> ModelView:
    """Go back to the model that the name stood for before."""
    asked = rollback or Rollback()
    releases.roll_back(db, name, caller, asked.expected_release, asked.to_release, retry_key)
    return model_view(db, name)


@router.delete("/{name}", status_code=204)
def unpublish(
    db: Db,
    caller: Caller,
    name: str,
    retry_key: RetryKey,
    expected_release: Annotated[int | None, Query(ge=0, description=_EXPECTED)] = None,
) -> None:
    """Remove the name and its history. The jobs stay."""
    releases.unpublish(db, name, caller, expected_release, retry_key)
