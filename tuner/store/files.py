"""Datasets, splits and models, kept in the database so that workers need no shared disk."""

import hashlib
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tuner.errors import ConflictError, NotFoundError
from tuner.store.database import Database
from tuner.store.schema import (
    LARGEST_ID,
    Now,
    dataset_parts,
    datasets,
    jobs,
    model_parts,
    split_parts,
)

_PART_BYTES = 4 * 2**20

if TYPE_CHECKING:
    Row = sa.Row[*tuple[Any, ...]]
else:  # SQLAlchemy 2.0 spells its type arguments in another way
    Row = sa.Row


def write_parts(connection: sa.Connection, parts: sa.Table, whole_id: int, content: bytes) -> None:
    connection.execute(parts.delete().where(parts.c.whole_id == whole_id))
    for part, start in enumerate(range(0, len(content), _PART_BYTES)):
        piece = content[start : start + _PART_BYTES]
        connection.execute(parts.insert().values(whole_id=whole_id, part=part, content=piece))


def _read_parts(db: Database, parts: sa.Table, whole_id: int) -> bytes:
    query = sa.select(parts.c.content).where(parts.c.whole_id == whole_id).order_by(parts.c.part)
    with db.read() as connection:
        return b"".join(connection.scalars(query))


def read_model(db: Database, job_id: int) -> bytes:
    return _read_parts(db, model_parts, job_id)


def read_split(db: Database, job_id: int) -> bytes:
    return _read_parts(db, split_parts, job_id)


def read_dataset(db: Database, dataset_id: int) -> bytes:
    return _read_parts(db, dataset_parts, dataset_id)


def add_dataset(
    connection: sa.Connection,
    name: str,
    content: bytes,
    reading: dict[str, Any],
    description: dict[str, Any],
    *,
    is_uploaded: bool,
    key: str | None = None,
) -> int:
    """Store a table's file. Tuning one file again and again stores it once."""
    values = {"fingerprint": hashlib.sha256(content).hexdigest(), "is_uploaded": is_uploaded}
    twin = sa.select(datasets.c.id).filter_by(**values, name=name, reading=reading)
    dataset_id: int | None = None if is_uploaded else connection.scalar(twin.with_for_update())
    if key and (known := connection.scalar(sa.select(datasets.c.id).filter_by(key=key))):
        if connection.scalar(twin.filter_by(id=known)) is None:
            raise ConflictError("This Idempotency-Key was used for a different request.")
        return int(known)
    if dataset_id is None:
        values |= {"name": name, "reading": reading, "description": description, "key": key}
        insert = datasets.insert().values(**values, created_at=Now()).returning(datasets.c.id)
        dataset_id = connection.scalars(insert).one()
        write_parts(connection, dataset_parts, dataset_id, content)
    return dataset_id


def find_dataset(connection: sa.Connection, dataset_id: int, *, lock: bool = False) -> Row:
    query = sa.select(datasets).filter_by(id=dataset_id if 0 < dataset_id <= LARGEST_ID else 0)
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no dataset {dataset_id}.")
    return row


def list_datasets(db: Database, after: int | None, limit: int) -> list[Row]:
    """Newest first."""
    query = sa.select(datasets).order_by(datasets.c.id.desc()).limit(limit)
    if after is not None:
        query = query.where(datasets.c.id < min(after, LARGEST_ID))
    with db.read() as connection:
        return list(connection.execute(query))


def delete_dataset(db: Database, dataset_id: int) -> None:
    with db.write() as connection:
        find_dataset(connection, dataset_id, lock=True)
        user = connection.scalar(sa.select(jobs.c.id).filter_by(dataset_id=dataset_id).limit(1))
        if user is not None:
            raise ConflictError(f"Job {user} uses dataset {dataset_id}. Delete its jobs first.")
        connection.execute(datasets.delete().filter_by(id=dataset_id))


def delete_if_orphaned(connection: sa.Connection, dataset_id: int) -> None:
    """Delete the copy of a file that only its jobs needed."""
    if not find_dataset(connection, dataset_id, lock=True).is_uploaded:
        is_used = sa.exists().where(jobs.c.dataset_id == dataset_id)
        connection.execute(datasets.delete().filter_by(id=dataset_id).where(~is_used))
