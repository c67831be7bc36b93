"""Routes for tables."""

from fastapi import APIRouter

from tuner.jobs.datasets import DatasetView
from tuner.jobs.views import Page

from .parameters import After, CallersService, Limit, page_of

router = APIRouter(prefix="/datasets", tags=["datasets"])


@router.get("")
def list_datasets(
    service: CallersService,
    limit: Limit,
    after: After = None,
    uploaded_by: str | None = None,
    name: str | None = None,
) -> Page[DatasetView]:
    """List the tables, newest first.

    `name` matches any part of a name, whatever its case, accents and spaces.
    """
    found = service.datasets(uploaded_by=uploaded_by, name=name, after=after, limit=limit + 1)
    return page_of(found, limit, lambda dataset: dataset.id)


@router.get("/{dataset}")
def get_dataset(service: CallersService, dataset: int) -> DatasetView:
    return service.dataset(dataset)


@router.delete("/{dataset}", status_code=204)
def remove_dataset(service: CallersService, dataset: int) -> None:
    """Delete a table. While a job uses it, the refusal says whose job that is."""
    service.delete_dataset(dataset)
