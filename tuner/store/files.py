"""Datasets, splits and models, kept in the database so that workers need no shared disk."""

import hashlib

import sqlalchemy as sa

from tuner.errors import ConflictError, NotFoundError
from tuner.store.database import Database
from tuner.store.records import LARGEST_ID, DatasetFilter, NewDataset, StoredDataset
from tuner.store.rows import ids_by_name, in_range, key_of, read_parts, write_parts
from tuner.store.schema import Now, dataset_parts, datasets, jobs, model_parts, split_parts


def read_model(db: Database, job_id: int) -> bytes:
    """Empty if the job has none."""
    return _read_parts(db, model_parts, job_id)


def read_split(db: Database, job_id: int) -> bytes:
    return _read_parts(db, split_parts, job_id)


def read_dataset(db: Database, dataset_id: int) -> bytes:
    return _read_parts(db, dataset_parts, dataset_id)


def upload_dataset(db: Database, dataset: NewDataset, retry_key: str | None = None) -> int:
    """An upload that comes again with the same `retry_key` gets the id that it got before."""
    key = retry_key and key_of("request", retry_key)
    with db.exclusive() if key else db.write() as connection:
        if key and (known := connection.scalar(sa.select(datasets.c.id).filter_by(key=key))):
            if connection.scalar(_twins(dataset, is_uploaded=True).filter_by(id=known)) is None:
                raise ConflictError("This Idempotency-Key was used for a different request.")
            return int(known)
        return _add_dataset(connection, dataset, is_uploaded=True, key=key)


def lend_dataset(db: Database, dataset: NewDataset) -> int:
    """An upload that is deleted with its last job."""
    with db.exclusive() as connection:
        return keep_for_jobs(connection, dataset)


def get_dataset(db: Database, dataset_id: int) -> StoredDataset:
    with db.read() as connection:
        return find_dataset(connection, dataset_id)


def list_datasets(
    db: Database, wanted: DatasetFilter, limit: int, after: int | None = None, skip: int = 0
) -> list[StoredDataset]:
    """Newest first."""
    rows = sa.select(datasets.c.id, datasets.c.name).order_by(datasets.c.id.desc())
    if after is not None:
        rows = rows.where(datasets.c.id < min(after, LARGEST_ID))
    if wanted.uploaded_by is not None:
        rows = rows.filter_by(uploaded_by=wanted.uploaded_by)
    with db.read() as connection:
        ids = ids_by_name(connection, rows, wanted.name, skip, limit)
        query = sa.select(datasets).where(datasets.c.id.in_(ids)).order_by(datasets.c.id.desc())
        return [StoredDataset(**row._asdict()) for row in connection.execute(query)]


def count_runs(db: Database, dataset_ids: list[int]) -> dict[int, int]:
    query = sa.select(jobs.c.dataset_id, sa.func.count()).where(jobs.c.dataset_id.in_(dataset_ids))
    with db.read() as connection:
        rows = connection.execute(query.group_by(jobs.c.dataset_id))
        return {row[0]: row[1] for row in rows}


def delete_dataset(db: Database, dataset_id: int) -> None:
    with db.write() as connection:
        find_dataset(connection, dataset_id, lock=True)
        user = connection.scalar(sa.select(jobs.c.id).filter_by(dataset_id=dataset_id).limit(1))
        if user is not None:
            raise ConflictError(f"Job {user} uses dataset {dataset_id}. Delete its jobs first.")
        connection.execute(datasets.delete().filter_by(id=dataset_id))


# The rest is for the store's other modules, inside their transactions.


def find_dataset(
    connection: sa.Connection, dataset_id: int, *, lock: bool = False
) -> StoredDataset:
    query = sa.select(datasets).filter_by(id=in_range(dataset_id))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no dataset {dataset_id}.")
    return StoredDataset(**row._asdict())


def keep_for_jobs(connection: sa.Connection, dataset: NewDataset) -> int:
    """Tuning one file again and again stores it once."""
    known: int | None = connection.scalar(_twins(dataset, is_uploaded=False).with_for_update())
    return known or _add_dataset(connection, dataset, is_uploaded=False)


def delete_if_orphaned(connection: sa.Connection, dataset_id: int) -> None:
    """Delete the copy of a file that only its jobs needed."""
    if not find_dataset(connection, dataset_id, lock=True).is_uploaded:
        is_used = sa.exists().where(jobs.c.dataset_id == dataset_id)
        connection.execute(datasets.delete().filter_by(id=dataset_id).where(~is_used))


def _read_parts(db: Database, parts: sa.Table, whole_id: int) -> bytes:
    with db.read() as connection:
        return read_parts(connection, parts, whole_id)


def _identity(dataset: NewDataset, is_uploaded: bool) -> dict[str, object]:
    return {
        "fingerprint": hashlib.sha256(dataset.content).hexdigest(),
        "name": dataset.name,
        "reading": dataset.reading,
        "uploaded_by": dataset.uploaded_by,
        "is_uploaded": is_uploaded,
    }


def _twins(dataset: NewDataset, *, is_uploaded: bool) -> "sa.Select[int]":
    return sa.select(datasets.c.id).filter_by(**_identity(dataset, is_uploaded))


def _add_dataset(
    connection: sa.Connection, dataset: NewDataset, *, is_uploaded: bool, key: str | None = None
) -> int:
    insert = datasets.insert().values(
        **_identity(dataset, is_uploaded),
        description=dataset.description,
        key=key,
        created_at=Now(),
    )
    dataset_id: int = connection.scalars(insert.returning(datasets.c.id)).one()
    write_parts(connection, dataset_parts, dataset_id, dataset.content)
    return dataset_id
