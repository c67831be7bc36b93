"""Stored tables, as the REST API returns them."""

from datetime import UTC, datetime

from pydantic import Field

from tuner.jobs.views import Page, page_of
from tuner.store import files
from tuner.store.database import Database
from tuner.store.records import DatasetFilter, StoredDataset
from tuner.tables.description import TableDescription
from tuner.tables.options import ReadingOptions


class DatasetView(TableDescription):
    id: int
    created_at: datetime
    uploaded_by: str | None = Field(description="The name of the key.")
    reading: ReadingOptions

    @classmethod
    def of_stored(cls, stored: StoredDataset) -> "DatasetView":
        created_at = datetime.fromtimestamp(stored.created_at, UTC)
        return cls.model_validate(vars(stored) | stored.description | {"created_at": created_at})


def dataset_view(db: Database, dataset_id: int) -> DatasetView:
    return DatasetView.of_stored(files.get_dataset(db, dataset_id))


def dataset_page(
    db: Database, wanted: DatasetFilter, after: int | None, limit: int
) -> Page[DatasetView]:
    views = list(map(DatasetView.of_stored, files.list_datasets(db, wanted, limit + 1, after)))
    return page_of(views, limit, lambda view: view.id)
