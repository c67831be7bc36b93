"""The routes that take a file, and so a larger body than the others."""

from typing import Annotated

from fastapi import APIRouter, Form, UploadFile

from tuner.jobs import views
from tuner.jobs.create import TableFile, upload
from tuner.tables.options import ReadingOptions

from .parameters import Service

router = APIRouter()


class Upload(ReadingOptions):
    file: UploadFile

    @property
    def reading(self) -> ReadingOptions:
        return ReadingOptions(**self.model_dump(exclude={"file"}))


UploadForm = Annotated[Upload, Form(media_type="multipart/form-data")]


@router.post("/datasets", status_code=201, tags=["datasets"])
def upload_dataset(service: Service, form: UploadForm) -> views.DatasetView:
    """Store a table. The reply shows how its columns were read."""
    name = (form.file.filename or "table")[:200]
    file = TableFile.read(name, form.file.file.read(), form.reading, service.limits.check_size)
    return views.dataset_view(service.db, upload(service.db, file))
