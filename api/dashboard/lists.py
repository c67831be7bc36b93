"""The pages of tables, published models and keys."""

from typing import get_args

from fastapi import APIRouter, Request, Response

from tuner.jobs.datasets import DatasetView
from tuner.store.files import count_runs, list_datasets
from tuner.store.jobs import list_jobs
from tuner.store.records import DatasetFilter, JobFilter
from tuner.utils.access import Role

from ..keys import FOR_ADMINS
from ..parameters import CallersService, Db
from ..rendering import page
from .table_view import View

router = APIRouter()

_TABLES_ON_A_PAGE, _RUNS_SHOWN = 20, 3


@router.get("/datasets")
def datasets_page(request: Request, db: Db, view: View, q: str = "") -> Response:
    view, skip = view.of("datasets", ("uploaded",), q=q), (view.page - 1) * _TABLES_ON_A_PAGE
    found = list_datasets(db, DatasetFilter(name=q), _TABLES_ON_A_PAGE + 1, skip=skip)
    counts = count_runs(db, [stored.id for stored in found])
    rows = [
        (
            DatasetView.of_stored(stored),
            list_jobs(db, JobFilter(dataset=stored.id), _RUNS_SHOWN) if stored.id in counts else [],
            counts.get(stored.id, {}),
        )
        for stored in found[:_TABLES_ON_A_PAGE]
    ]
    return page(request, "datasets.html", view=view, rows=rows, has_more=len(found) > len(rows))


@router.get("/models")
def models_page(request: Request, service: CallersService) -> Response:
    return page(request, "models.html", models=service.models())


@router.get("/keys", dependencies=FOR_ADMINS)
def keys_page(request: Request, service: CallersService) -> Response:
    return page(request, "keys.html", keys=service.keys(), roles=get_args(Role))
