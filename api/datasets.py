"""Routes for tables."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from tuner.jobs import views
from tuner.jobs.create import TableFile, upload
from tuner.store.files import delete_dataset
from tuner.tables.options import ReadingOptions

from .parameters import PAGE_SIZE, After, Db, Limit

router = APIRouter(prefix="/datasets", tags=["datasets"])


class Upload(ReadingOptions):
    file: UploadFile

    @property
    def reading(self) -> ReadingOptions:
        return ReadingOptions(**self.model_dump(exclude={"file"}))


UploadForm = Annotated[Upload, Form(media_type="multipart/form-data")]


@router.post("", status_code=201, max_body_size=2**30)
def upload_dataset(db: Db, form: UploadForm) -> views.DatasetView:
    """Store a table. The reply shows how its columns were read."""
    name = (form.file.filename or "table")[:200]
    file = TableFile.read(name, form.file.file.read(), form.reading)
    return views.dataset_view(db, upload(db, file))


@router.get("")
def list_datasets(
    db: Db, after: After = None, limit: Limit = PAGE_SIZE
) -> views.Page[views.DatasetView]:
    """Newest first."""
    return views.dataset_page(db, after, limit)


@router.get("/{dataset}")
def get_dataset(db: Db, dataset: int) -> views.DatasetView:
    return views.dataset_view(db, dataset)


@router.delete("/{dataset}", status_code=204)
def remove_dataset(db: Db, dataset: int) -> None:
    """Refused while a job uses it."""
    delete_dataset(db, dataset)
