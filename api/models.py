"""Routes for published models."""

from fastapi import APIRouter
from pydantic import Field

from tuner.jobs.published import ModelView, model_view, model_views
from tuner.jobs.views import Page
from tuner.store import releases
from tuner.tuning.settings import Request

from .parameters import Caller, Db, RetryKey

router = APIRouter(prefix="/models", tags=["published models"])


class Publication(Request):
    job: int = Field(strict=False)


@router.get("")
def list_models(db: Db) -> Page[ModelView]:
    """By name, on one page."""
    return Page(items=model_views(db))


@router.get("/{name}")
def get_model(db: Db, name: str) -> ModelView:
    return model_view(db, name)


@router.put("/{name}")
def publish(db: Db, caller: Caller, name: str, publication: Publication) -> ModelView:
    """Let the name stand for the job's model as it is now."""
    releases.publish(db, name, publication.job, caller)
    return model_view(db, name)


@router.post("/{name}/rollback")
def roll_back(db: Db, caller: Caller, name: str, retry_key: RetryKey) -> ModelView:
    """Go back to the model that the name stood for before."""
    releases.roll_back(db, name, caller, retry_key)
    return model_view(db, name)


@router.delete("/{name}", status_code=204)
def unpublish(db: Db, caller: Caller, name: str) -> None:
    """Remove the name and its history. The jobs stay."""
    releases.unpublish(db, name, caller)
