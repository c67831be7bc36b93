"""Stored tables, as the REST API returns them."""

from datetime import UTC, datetime
from functools import partial

from pydantic import Field

from tuner.jobs.capped_reading import read_capped
from tuner.jobs.limits import Limits
from tuner.store.records import NewDataset, StoredDataset
from tuner.tables.description import TableDescription, describe_file
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source


class DatasetView(TableDescription):
    """A stored table, and how its columns were read."""

    id: int
    created_at: datetime
    uploaded_by: str | None = Field(description="The name of the key.")
    reading: ReadingOptions

    @classmethod
    def of_stored(cls, stored: StoredDataset) -> "DatasetView":
        created_at = datetime.fromtimestamp(stored.created_at, UTC)
        return cls.model_validate(vars(stored) | stored.description | {"created_at": created_at})


def read_upload(
    name: str, source: Source, unused: list[str], limits: Limits, uploaded_by: str | None
) -> NewDataset:
    """Check that a file is a table within the limits, and describe it for the store."""
    described, reading = read_capped(partial(describe_file, name, unused=unused), source, limits)
    description = described.model_dump(exclude={"name"})
    return NewDataset(name, source.content, reading.model_dump(), description, uploaded_by)
