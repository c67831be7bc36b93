"""Storing a table, reading it back, and describing it as the REST API does."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from pydantic import Field

from tuner.jobs.capped_reading import read_capped
from tuner.jobs.limits import Limits
from tuner.store import files
from tuner.store.database import Database
from tuner.store.records import NewDataset, StoredDataset, StoredJob
from tuner.tables import legacy
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import TableDescription, TableFile, describe_file
from tuner.tuning.prepared import Setup
from tuner.tuning.request import UnreadFile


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


def stored_unread(db: Database, dataset_id: int) -> UnreadFile:
    dataset, content = files.get_dataset(db, dataset_id), files.read_dataset(db, dataset_id)
    return UnreadFile(dataset.name, Source(content, ReadingOptions(**dataset.reading)))


def stored_test(db: Database, job: StoredJob) -> Source | None:
    """Return a job's test file, if it has one."""
    if job.test_dataset_id is None:
        return None
    return replace(stored_unread(db, job.test_dataset_id).source, was_accepted=True)


def stored_file(db: Database, dataset_id: int, setup: Setup | None = None) -> TableFile:
    """Read a stored table. With a job's `setup`, it gets the rows and kinds that the job had."""
    file = stored_unread(db, dataset_id)
    source = file.source
    if setup and setup.is_legacy:
        source = legacy.with_original_rows(source)
    return TableFile.read(file.name, source, kinds=setup.kinds if setup else None)


def new_dataset(file: TableFile) -> NewDataset:
    description = TableDescription.of(file.name, file.table).model_dump(exclude={"name"})
    reading = file.source.options.model_dump()
    return NewDataset(file.name, file.source.content, reading, description)
