"""Datasets, splits and models, kept in the database so that workers need no shared disk."""

import hashlib
import json

import sqlalchemy as sa

from tuner.errors import ConflictError, NotFoundError
from tuner.store.database import Database
from tuner.store.idempotency import KeyedRequest
from tuner.store.names import ids_by_name
from tuner.store.records import LARGEST_ID, NewDataset, StoredDataset
from tuner.store.rows import storable_id, uses_dataset, write_parts
from tuner.store.schema import (
    Now,
    dataset_parts,
    datasets,
    held_out_parts,
    jobs,
    model_parts,
    release_parts,
    split_parts,
)

_JOBS_NAMED = 5


def read_model(db: Database, job_id: int) -> bytes:
    """Return a job's model as bytes, which are empty if it has none."""
    return _read_parts(db, model_parts, job_id)


def read_held_out(db: Database, job_id: int) -> bytes:
    """Return the rows of a job's verdict as bytes, which are empty if none were kept."""
    return _read_parts(db, held_out_parts, job_id)


def read_release(db: Database, release_id: int) -> bytes:
    """Return a release's model as bytes, which are empty if it has been withdrawn."""
    return _read_parts(db, release_parts, release_id)


def read_split(db: Database, job_id: int) -> bytes:
    return _read_parts(db, split_parts, job_id)


def read_dataset(db: Database, dataset_id: int) -> bytes:
    return _read_parts(db, dataset_parts, dataset_id)


def upload_dataset(
    db: Database, dataset: NewDataset, retry_key: str | None = None, *, is_temporary: bool = False
) -> int:
    """Store a table and return its id. A temporary one is deleted with its uploader's last job.

    An upload that comes again with the same `retry_key` gets the id that it got before.
    """
    identity = _identity(dataset, is_uploaded=not is_temporary)
    request = KeyedRequest(retry_key, "datasets", json.dumps(identity, sort_keys=True))
    with db.exclusive() if retry_key or is_temporary else db.write() as connection:
        if earlier := request.earlier_result(connection):
            return earlier
        if is_temporary:
            return request.remember(connection, add_temporary_dataset(connection, dataset))
        return request.remember(connection, _add_dataset(connection, dataset, identity))


def get_dataset(db: Database, dataset_id: int) -> StoredDataset:
    with db.read() as connection:
        return find_dataset(connection, dataset_id)


def list_datasets(
    db: Database,
    uploaded_by: str | None,
    name: str | None,
    limit: int | None,
    after: int | None = None,
    skip: int = 0,
    *,
    or_id: bool = False,
) -> list[StoredDataset]:
    """List tables, newest first. `after` leaves out that id and all newer ones.

    With `or_id`, a `name` that is a number also finds the table with that id.
    """
    rows = sa.select(datasets.c.id, datasets.c.name).order_by(datasets.c.id.desc())
    if after is not None:
        rows = rows.where(datasets.c.id < min(after, LARGEST_ID))
    if uploaded_by is not None:
        rows = rows.filter_by(uploaded_by=uploaded_by)
    with db.read() as connection:
        ids = ids_by_name(connection, rows, name, skip, limit, or_id=or_id)
        query = sa.select(datasets).where(datasets.c.id.in_(ids)).order_by(datasets.c.id.desc())
        return [StoredDataset(**row._asdict()) for row in connection.execute(query)]


def count_runs(db: Database, dataset_ids: list[int]) -> dict[int, dict[str | None, int]]:
    """For each of these tables that has jobs, count the jobs that each person has started on it."""
    uses = sa.union(
        *(
            sa.select(jobs.c.id, column.label("dataset_id"), jobs.c.started_by).where(
                column.in_(dataset_ids)
            )
            for column in (jobs.c.dataset_id, jobs.c.test_dataset_id)
        )
    ).subquery()
    groups = uses.c.dataset_id, uses.c.started_by
    query = sa.select(*groups, sa.func.count())
    counts: dict[int, dict[str | None, int]] = {}
    with db.read() as connection:
        for dataset_id, person, count in connection.execute(query.group_by(*groups)):
            counts.setdefault(dataset_id, {})[person] = count
    return counts


def delete_dataset(db: Database, dataset_id: int) -> None:
    """Delete a table, or raise `ConflictError` with the jobs that use it and whose they are."""
    users = sa.select(*jobs.c["id", "started_by"]).where(uses_dataset(dataset_id))
    with db.write() as connection:
        find_dataset(connection, dataset_id, lock=True)
        ids_by_person: dict[str | None, list[int]] = {}
        for job_id, person in connection.execute(users.order_by(jobs.c.id)):
            ids_by_person.setdefault(person, []).append(job_id)
        if ids_by_person:
            raise ConflictError(_in_use(dataset_id, ids_by_person))
        connection.execute(datasets.delete().filter_by(id=dataset_id))


def _in_use(dataset_id: int, ids_by_person: dict[str | None, list[int]]) -> str:
    holders = []
    for person, ids in ids_by_person.items():
        named = f"job{'s' * (len(ids) > 1)} {', '.join(map(str, ids[:_JOBS_NAMED]))}"
        more = f" and {len(ids) - _JOBS_NAMED} more" if len(ids) > _JOBS_NAMED else ""
        holders.append(f"{person}'s {named}{more}" if person else f"{named}{more}")
    who = " Whoever started a job, or an admin, can delete it." if any(ids_by_person) else ""
    return (
        f"Dataset {dataset_id} is used by {' and by '.join(holders)}. Delete its jobs first.{who}"
    )


# The rest is for the store's other modules, inside their transactions.


def find_dataset(
    connection: sa.Connection, dataset_id: int, *, lock: bool = False
) -> StoredDataset:
    query = sa.select(datasets).filter_by(id=storable_id(dataset_id))
    row = connection.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"There is no dataset {dataset_id}.")
    return StoredDataset(**row._asdict())


def add_temporary_dataset(connection: sa.Connection, dataset: NewDataset) -> int:
    """Store a temporary table and return its id, or return that of an identical one."""
    identity = _identity(dataset, is_uploaded=False)
    twin = sa.select(datasets.c.id).filter_by(**identity).with_for_update()
    return connection.scalar(twin) or _add_dataset(connection, dataset, identity)


def delete_if_orphaned(connection: sa.Connection, dataset_id: int, started_by: str | None) -> None:
    """Delete a temporary table whose last job is gone, if that job was its uploader's own."""
    dataset = find_dataset(connection, dataset_id, lock=True)
    if not dataset.is_uploaded and dataset.uploaded_by == started_by:
        is_used = sa.exists().where(uses_dataset(dataset_id))
        connection.execute(datasets.delete().filter_by(id=dataset_id).where(~is_used))


def _read_parts(db: Database, parts: sa.Table, whole_id: int) -> bytes:
    query = sa.select(parts.c.content).where(parts.c.whole_id == whole_id).order_by(parts.c.part)
    with db.read() as connection:
        return b"".join(connection.scalars(query))


def _identity(dataset: NewDataset, is_uploaded: bool) -> dict[str, object]:
    return {
        "fingerprint": hashlib.sha256(dataset.content).hexdigest(),
        "name": dataset.name,
        "reading": dataset.reading,
        "uploaded_by": dataset.uploaded_by,
        "is_uploaded": is_uploaded,
    }


def _add_dataset(
    connection: sa.Connection, dataset: NewDataset, identity: dict[str, object]
) -> int:
    insert = datasets.insert().values(**identity, description=dataset.description, created_at=Now())
    dataset_id: int = connection.scalars(insert.returning(datasets.c.id)).one()
    write_parts(connection, dataset_parts, dataset_id, dataset.content)
    return dataset_id
