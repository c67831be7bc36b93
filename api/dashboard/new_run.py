"""Starting a run: the upload, the settings, and what the checks find."""

from fastapi import APIRouter, Depends, Request, Response

from tuner.engine.plan import MOST_DEFAULT_TRIALS
from tuner.engine.values import Json
from tuner.errors import ConflictError, ForbiddenError, InputError, NotFoundError
from tuner.jobs.datasets import DatasetView
from tuner.jobs.service import Service
from tuner.jobs.submit import TuneRequest, check_request
from tuner.jobs.views import JobView
from tuner.models.families import AUTO, installed_names
from tuner.models.families.scikit_learn import estimators
from tuner.models.metrics import COST, METRICS, WITH_A_PARAMETER, metric_named
from tuner.models.scorers import plugin_names
from tuner.models.tasks import Classification, Task
from tuner.store.files import read_dataset
from tuner.tables.options import ReadingOptions
from tuner.tables.spelling import match_column
from tuner.tuning.prepared import Prepared
from tuner.utils.option_names import in_page_terms

from ..parameters import Caller, CallersService, Db, RetrySafeService, page_of
from ..rendering import macros, page

_TABLES_OFFERED = 10
_MOST_CLASSES_FOR_COSTS = 12


async def _check_may_start(caller: Caller) -> None:
    if not caller.may_write:
        raise ForbiddenError("A viewer's key cannot start a run.")


router = APIRouter(dependencies=[Depends(_check_may_start)])


@router.get("/new")
def upload_page(request: Request, service: CallersService, from_job: int | None = None) -> Response:
    earlier, table = _earlier(service, from_job)
    return page(
        request,
        "upload.html",
        datasets=page_of(
            service.datasets(limit=_TABLES_OFFERED + 1), _TABLES_OFFERED, lambda d: d.id
        ),
        earlier=earlier,
        reading=dict(table.reading.for_a_later_file(ReadingOptions())) if table else {},
    )


@router.get("/new/{dataset}")
def settings_page(
    request: Request, service: CallersService, dataset: int, from_job: int | None = None
) -> Response:
    table, (earlier, before) = service.dataset(dataset), _earlier(service, from_job)
    names = [column.name for column in table.columns]
    known = [column.name for column in (before or table).columns]
    new_columns = [name for name in names if before and not match_column(name, known)]
    return page(
        request,
        "new.html",
        dataset=table,
        names=names,
        models=[AUTO, *installed_names()],
        estimators=list(estimators()),
        parameters={
            example.partition(":")[0]: (example.partition(":")[2], f"Give {meaning}.")
            for example, meaning in WITH_A_PARAMETER.items()
        },
        tests=[each for each in service.datasets(limit=_TABLES_OFFERED) if each.id != dataset],
        test_reading=table.reading.for_a_test_file().model_dump(exclude_defaults=True),
        directions={
            match_column(name, names): way
            for way in ("increasing", "decreasing")
            for name in getattr(earlier, way, [])
        },
        earlier=earlier,
        target=match_column(earlier.target or "", names) if earlier else None,
        new_columns=set(new_columns),
        first_choices=[(name, "drop") for name in new_columns],
    )


@router.post("/new/{dataset}/read-again")
def read_again(service: RetrySafeService, dataset: int, reading: ReadingOptions) -> DatasetView:
    """Store a table's file as a new table with other options, since runs may use the old one."""
    table = service.dataset(dataset)
    if reading == table.reading:
        return table
    return service.upload((table.name, read_dataset(service.db, dataset)), **reading.model_dump())


@router.post("/checks")
def checks(db: Db, request: TuneRequest) -> Json:
    """Return what a job's checks would find, or its refusal, without starting it."""
    try:
        checked, earlier = check_request(db, request)
    except (InputError, NotFoundError, ConflictError) as error:
        return {"detail": in_page_terms(str(error)), "field": error.field}
    prepared = checked.prepared
    setup, task, plan = prepared.setup, prepared.task, prepared.plan
    default_trials = None if plan.time_budget else MOST_DEFAULT_TRIALS
    usual = task.usual_metrics(prepared.rows)
    found = [warning for warning in prepared.warnings if warning.code != "reading"]
    labels = task.labels.tolist() if isinstance(task, Classification) else []
    classes = list(map(str, labels)) if len(labels) <= _MOST_CLASSES_FOR_COSTS else []
    return {
        "html": macros("new_parts.html").plan(setup, plan, default_trials, found),
        "used": setup.features,
        "findings": _findings(prepared),
        "metrics": _metrics(task, usual, offers_costs=bool(classes)),
        "usual_metric": earlier.setup.metric if earlier else usual[0],
        "classes": classes,
        "planned": {
            "n_trials": plan.n_trials
            or (f"up to {default_trials}" if default_trials else "as the time allows"),
            "time_budget": plan.time_budget or "no limit",
            "folds": f"{setup.scored_folds} of {setup.folds}"
            if setup.scored_folds
            else setup.folds,
        },
    }


def _metrics(task: Task, usual: list[str], offers_costs: bool) -> dict[str, list[str]]:
    """Group the names of the metrics for a task. One that takes a number is named without it."""
    names = [*WITH_A_PARAMETER, *(metric.name for metric in METRICS)]
    suited = [n for n in names if (metric := metric_named(n)) and metric.task == task.name]
    others = sorted(name.partition(":")[0] for name in suited)
    first = [*(name.partition(":")[0] for name in usual), *[COST] * offers_costs]
    return {"Usual": first, "Others": [n for n in [*others, *plugin_names()] if n not in first]}


def _earlier(service: Service, job_id: int | None) -> tuple[JobView | None, DatasetView | None]:
    if job_id is None:
        return None, None
    if (job := service.job(job_id)).dataset is None:
        raise ConflictError(f"Run {job_id} has no table, so it cannot be run again on another.")
    return job, service.dataset(job.dataset)


def _findings(prepared: Prepared) -> list[tuple[str, str]]:
    """Pair each column that a warning names with a few words to show beside it."""
    return [
        (column, _FINDINGS.get(warning.code, warning.message.partition(":")[0]))
        for warning in prepared.warnings
        for column in warning.columns
    ]


_FINDINGS = {
    "missing_target": "Rows without it are left out",
    "zero_weight": "Rows where it is 0 are left out",
    "suspicious": "It may give the answer away",
    "time_order": "It puts the rows in an order of time",
    "repeated_entities": "Rows that share it belong together",
}
