"""Routes for tables."""

from fastapi import APIRouter

from tuner.jobs import views
from tuner.store.files import delete_dataset

from .parameters import After, Db, Limit

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.get("")
def list_datasets(db: Db, limit: Limit, after: After = None) -> views.Page[views.DatasetView]:
    """Newest first."""
    return views.dataset_page(db, after, limit)


@router.get("/{dataset}")
def get_dataset(db: Db, dataset: int) -> views.DatasetView:
    return views.dataset_view(db, dataset)


@router.delete("/{dataset}", status_code=204)
def remove_dataset(db: Db, dataset: int) -> None:
    """Refused while a job uses it."""
    delete_dataset(db, dataset)
