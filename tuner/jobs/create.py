"""Converting tables and prepared jobs to the store's records, and reading a table back."""

from pathlib import PurePath

from tuner.store import files
from tuner.store.database import Database
from tuner.store.leases import Lease, lease_new
from tuner.store.records import NewDataset, NewJob
from tuner.tables import legacy
from tuner.tables.description import TableDescription
from tuner.tables.file import TableFile
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tuning.finished import recorded_settings
from tuner.tuning.prepared import Prepared, Setup
from tuner.tuning.settings import TuneSettings


def new_dataset(file: TableFile, uploaded_by: str | None = None) -> NewDataset:
    description = TableDescription.of(file.name, file.table).model_dump(exclude={"name"})
    reading = file.source.options.model_dump()
    return NewDataset(file.name, file.source.content, reading, description, uploaded_by)


def stored_file(db: Database, dataset_id: int, setup: Setup | None = None) -> TableFile:
    """Read a stored table. With a job's `setup`, it gets the rows and kinds that the job had."""
    dataset, content = files.get_dataset(db, dataset_id), files.read_dataset(db, dataset_id)
    source = Source(content, ReadingOptions(**dataset.reading))
    if setup and setup.is_legacy:
        source = legacy.with_original_rows(source)
    return TableFile.read(dataset.name, source, kinds=setup.kinds if setup else None)


def new_job(file: TableFile, settings: TuneSettings, prepared: Prepared) -> NewJob:
    return NewJob(
        kind="table",
        name=settings.name or f"{PurePath(file.name).stem}: {prepared.setup.target}",
        plan=prepared.plan,
        settings=recorded_settings(settings, prepared.setup),
        warnings=[warning.model_dump() for warning in prepared.warnings],
        split=prepared.partition.to_bytes(),
        priority=settings.priority,
    )


def start_here(db: Database, file: TableFile, settings: TuneSettings, prepared: Prepared) -> Lease:
    """Store a job that this process will run."""
    return lease_new(db, new_job(file, settings, prepared), new_dataset(file))
