"""`tune`: from a data frame or a file to a model and its verdict."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from pydantic import ValidationError

from tuner.engine import checks
from tuner.engine.values import Json, plain
from tuner.errors import InputError, TunerError, in_the_test_file, printable, unknown_name
from tuner.models.families import AUTO, FAMILY_NAMES, GLM, OPTIONAL_NAMES
from tuner.models.families.family import Family
from tuner.models.scorers import Scorer, name_of
from tuner.study.planning import as_request
from tuner.study.progress import ProgressBar
from tuner.study.state import StudyState
from tuner.study.study import study_of
from tuner.tables.frames import Frame
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import name_and_content
from tuner.tune_result import Origin, TuneResult
from tuner.tuning.finished import FinishedJob, recorded_settings
from tuner.tuning.job import tune_prepared
from tuner.tuning.prepared import Prepared
from tuner.tuning.report import Report, TrialView
from tuner.tuning.request import PreparedRequest, UnreadFile, prepare_request
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.settings import COLUMN_LISTS, COLUMN_OPTIONS, TuneSettings
from tuner.utils.option_names import in_python_terms
from tuner.workers.placement import prepare_place

_NAMES_ELSEWHERE = {
    "scoring": "metric",
    "random_state": "seed",
    "cv": "folds",
    "n_iter": "n_trials",
    "n_jobs": "workers",
    "time": "time_budget",
    "timeout": "time_budget",
    "sample_weight": "weight",
    "test_dataset": "test",
}
"""What people type from scikit-learn, Optuna and the command line."""


def tune(
    table: Frame | str | os.PathLike[str],
    target: str | None = None,
    *,
    test: Frame | str | os.PathLike[str] | None = None,
    db: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: bool = True,
    **options: object,
) -> TuneResult:
    """Tune a model on a table, and judge it on rows that the search never saw.

    It gives the trials and the model that `tuner tune` and a REST job give. Ctrl-C, or a notebook's
    stop button, ends the search and delivers the best so far.

    Parameters
    ----------
    table : DataFrame or path
        A pandas or Polars frame, which is read as its Parquet file would be, or a CSV, xlsx or
        Parquet file.
    target : str
        The column to predict. With `from_job`, it may be left out.
    test : DataFrame or path, optional
        Your own rows for the verdict, which are read as the table is. No model is fitted on them.
    db : path or SQLAlchemy URL, optional
        Store the job there, to resume it or see it in the dashboard. Without it nothing is kept.
    workers : int, default one for each core
        Worker processes.
    cluster : str, optional
        The address of a Dask scheduler, whose workers then run the fits.
    progress : bool, default True
        Show the warnings and a progress bar while it runs.
    **options
        The fields of a REST job, such as `time_budget`, `n_trials`, `model`, `metric`, `seed`,
        `drop`, `group` and `time_column`, and the options for reading a file, such as `missing`.
        `model` may also be a `Family`, `metric` a scikit-learn scorer object, and `from_job` an
        earlier `TuneResult`.

    Returns
    -------
    TuneResult

    Raises
    ------
    InputError
        If the table or an option cannot be used. Nothing was fitted or stored.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import pandas as pd
    >>> from tuner import tune
    >>> penguins = pd.read_csv("examples/penguins.csv")
    >>> result = tune(penguins, "species", model="linear", n_trials=5, seed=0, progress=False)
    >>> result.model.predict(penguins[:2]).tolist(), result.verdict.tuned > 0.95
    (['Adelie', 'Adelie'], True)
    """
    began = time.monotonic()
    with _errors_in_python_terms():
        size = None if workers is None else checks.whole("workers", workers, least=1)
        before = options.pop("from_job", None)
        if isinstance(before, TuneResult) and before._origin.family:
            options.setdefault("model", before._origin.family)
        if isinstance(before, TuneResult) and before._origin.scorer and "costs" not in options:
            options.setdefault("metric", before._origin.scorer)
        scorer = _own_scorer(options)
        own, earlier = _own_family(options), _earlier(before, db)
        settings, reading = _parsed({"target": target, **options})
        prepare_place(size, cluster, "tuner.tuning.preload")
        with in_the_test_file():
            unread_test = None if test is None else _unread(test, reading)
        request = prepare_request(
            _unread(table, reading), settings, earlier, own, scorer, unread_test
        )
    settings, file, prepared = request.settings, request.file, request.prepared
    for warning in prepared.warnings if progress else []:
        print(f"Warning: {printable(in_python_terms(warning.message))}", file=sys.stderr)
    resources = Resources(size, cluster)
    recorded = recorded_settings(settings, prepared.setup)
    held_out = tuple(prepared.partition.held_out.tolist())
    tested = request.test.source if request.test else None
    origin = Origin(file.name, file.source, recorded, own, _digest(db), held_out, scorer, tested)
    with ProgressBar(prepared.setup.metric, is_shown=progress) as bar:
        listener = Listener(bar.update, bar.say, finishes_if_interrupted=True)
        if db is None:
            return _in_memory(origin, prepared, resources, listener, began)
        return _stored(db, origin, request, resources, listener, began)


def _unread(table: Frame | str | os.PathLike[str], reading: ReadingOptions) -> UnreadFile:
    name, content = name_and_content(table)
    return UnreadFile(name, Source(content, reading))


def _in_memory(
    origin: Origin, prepared: Prepared, resources: Resources, listener: Listener, began: float
) -> TuneResult:
    study = StudyState(prepared.plan)
    result = tune_prepared(prepared, study, resources, listener, began)
    assert result  # there is no earlier one that could stay
    assert study.best
    study.detach()
    report = Report(
        **prepared.setup.model_dump(exclude={"threshold", "direction"}),
        **dict(result.summary),
        direction=study.plan.direction,
        seed=study.plan.seed,
        n_trials=study.plan.n_trials,
        time_budget=study.plan.time_budget,
        trials_done=study.trials_done,
        seconds=study.clock.seconds,
        stop_reason=study.stop_reason,
        best=TrialView.of(study.best),
        records=[(t.number, t.score) for t in study.trials if t.score is not None],
        warnings=[*prepared.warnings, *result.warnings],
        verdict=result.verdict,
    )
    return TuneResult(
        result.model, study_of(study), result.errors, report, origin, result.verdict_rows
    )


def _stored(
    db: str | os.PathLike[str],
    origin: Origin,
    request: PreparedRequest,
    resources: Resources,
    listener: Listener,
    began: float,
) -> TuneResult:
    # Here, so that SQLAlchemy loads only for those who ask for a database.
    from tuner.jobs.results import load_model, stored_errors, stored_held_out
    from tuner.jobs.run import run_job
    from tuner.jobs.submit import start_here
    from tuner.jobs.views import job_view
    from tuner.store.database import Database

    lease = start_here(Database(db), request)
    try:
        study = run_job(lease, resources, listener, request.prepared, began)
    except KeyboardInterrupt:
        lease.release("cancelled")
        raise
    job = job_view(lease.db, lease.job.id)
    if job.status == "failed":
        raise TunerError(job.error)
    errors = stored_errors(lease.db, job.id)
    held_out = stored_held_out(lease.db, job.id) if job.verdict else None
    return TuneResult(load_model(lease.db, job.id), study_of(study), errors, job, origin, held_out)


def _own_family(options: dict[str, object]) -> Family | None:
    """Take the user's own `Family` out of the options, and leave its name there."""
    if not isinstance(family := options.get("model"), Family):
        if hasattr(family, "fit"):
            raise InputError(
                "To tune your own estimator, wrap it in a tuner.Family with a space. "
                "One of scikit-learn's can also be given by its name."
            )
        return None
    if family.name in (AUTO, GLM, *FAMILY_NAMES, *OPTIONAL_NAMES):
        raise InputError(f"The name {family.name!r} is taken. Give your family another.")
    options["model"] = family.name
    return family


def _own_scorer(options: dict[str, object]) -> Scorer | None:
    """Take the user's scorer object out of the options, and leave its name there."""
    if not callable(scorer := options.get("metric")):
        return None
    options["metric"] = name_of(scorer)
    return scorer


def _digest(db: str | os.PathLike[str] | None) -> str | None:
    """Return a value that tells databases apart, and does not keep a password."""
    return None if db is None else hashlib.sha256(os.fsencode(db)).hexdigest()


def _earlier(job: object, db: str | os.PathLike[str] | None) -> FinishedJob | None:
    if job is None:
        return None
    if isinstance(job, TuneResult):
        finished = job._finished()
        return finished if job._origin.db == _digest(db) else replace(finished, id=None)
    if db is None or not isinstance(job, int | str):
        raise InputError("from_job takes an earlier result or, with `db`, a job's id or name.")
    from tuner.jobs.results import finished_job
    from tuner.store.database import existing_database

    return finished_job(existing_database(db), job)


def _parsed(given: Json) -> tuple[TuneSettings, ReadingOptions]:
    known = TuneSettings.model_fields | ReadingOptions.model_fields
    for name in given.keys() - known.keys():
        if name in _NAMES_ELSEWHERE:
            raise InputError(f"Unknown option {name!r}. Did you mean {_NAMES_ELSEWHERE[name]!r}?")
        raise unknown_name("option", name, known, list_all=True)
    if not isinstance(given["target"], str | int | None):
        raise InputError("The target must be the name of one of the table's columns.")
    for name, content in {
        "weight": "weights",
        "exposure": "exposure",
        "fold_column": "folds",
    }.items():
        if not isinstance(given.get(name), str | int | None):
            raise InputError(f"{name} must be the name of the column that holds the {content}.")
    given = as_request(given)
    if isinstance(costs := given.get("costs"), Mapping):  # classes may be numbers or flags
        given["costs"] = {
            str(truth): {str(k): v for k, v in each.items()} if isinstance(each, Mapping) else each
            for truth, each in costs.items()
        }
    for name in (*COLUMN_LISTS, "missing", "category", "number"):
        if name in given:
            is_many = isinstance(given[name], Iterable) and not isinstance(given[name], str)
            given[name] = list(map(str, given[name] if is_many else [given[name]]))
    for name in given.keys() & COLUMN_OPTIONS:
        given[name] = str(given[name])  # a frame's columns may be numbered
    reading = {name: given.pop(name) for name in ReadingOptions.model_fields if name in given}
    try:
        return TuneSettings(**plain(given)), ReadingOptions(**plain(reading))
    except ValidationError as error:
        wrong = error.errors()[0]
        raise InputError(f"{wrong['loc'][0]}: {wrong['msg']}.") from None


@contextmanager
def _errors_in_python_terms() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (in_python_terms(str(error)),)
        raise
