"""Routes for tables."""

from typing import Annotated

from fastapi import APIRouter, Depends

from tuner.jobs.datasets import DatasetView, dataset_page, dataset_view
from tuner.jobs.views import Page
from tuner.store.files import delete_dataset
from tuner.store.records import DatasetFilter

from .parameters import After, Db, Limit

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.get("")
def list_datasets(
    db: Db, wanted: Annotated[DatasetFilter, Depends()], limit: Limit, after: After = None
) -> Page[DatasetView]:
    """Newest first. `name` matches any part, whatever its case, accents and spaces."""
    return dataset_page(db, wanted, after, limit)


@router.get("/{dataset}")
def get_dataset(db: Db, dataset: int) -> DatasetView:
    return dataset_view(db, dataset)


@router.delete("/{dataset}", status_code=204)
def remove_dataset(db: Db, dataset: int) -> None:
    """Refused while a job uses it. The refusal says whose job that is."""
    delete_dataset(db, dataset)
