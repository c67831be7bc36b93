"""`tune`: from a data frame or a file to a model and its verdict."""

import html
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from pydantic import ValidationError

from tuner.engine import checks
from tuner.engine.trial import Trial
from tuner.engine.values import Json, plain
from tuner.errors import InputError, TunerError, printable, unknown_name
from tuner.evaluation.placement import prepare_place
from tuner.evaluation.planning import as_request
from tuner.evaluation.state import StudyState
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.progress import ProgressBar
from tuner.study import Study, study_of
from tuner.tables.file import TableFile, name_and_content
from tuner.tables.frames import Frame
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tuning.prepare import Prepared, prepare
from tuner.tuning.report import (
    BESIDE_THE_SCORE,
    BlendMember,
    JobWarning,
    Paragraph,
    Report,
    TrialView,
)
from tuner.tuning.run import Listener, Resources, search_and_deliver, summary_of
from tuner.tuning.settings import TuneSettings
from tuner.tuning.verdict import Verdict

_NAMES_ELSEWHERE = {
    "scoring": "metric",
    "random_state": "seed",
    "cv": "folds",
    "n_iter": "n_trials",
    "n_jobs": "workers",
    "time": "time_budget",
    "timeout": "time_budget",
}
"""What people type from scikit-learn, Optuna and the command line."""


@dataclass(repr=False)
class TuneResult:
    """What `tune` gives. It prints as a summary, in a terminal and in a notebook.

    Attributes
    ----------
    model
        The blend, or the best settings, fitted on all rows. Its `predict`, `predict_proba` and
        `score` take a data frame of the raw columns, and `joblib.dump` saves it.
    verdict : Verdict or None
        Scores on rows that tuning never saw: `tuned`, `default` and `dummy`, with `gain_low`,
        `gain_high`, `conclusion` and a `sentence`.
    best : Trial
        The best trial, with its `params` and the search's own `score`.
    blend : list
        With `auto`, the model's members. Each has a `trial`, a `model` and a `weight`.
    warnings : list
        What the checks found. Each has a `code`, a `message` and `columns`.
    study : Study
        Every trial, for `tuner.plots` and `diagnose`. With a database, `study.id` is the job's id.

    Examples
    --------
    >>> from tuner import tune
    >>> result = tune("examples/penguins.csv", "sex", model="tree", n_trials=3, progress=False)
    >>> [warning.code for warning in result.warnings], len(result.study.trials)
    (['missing_target'], 3)
    """

    model: TableClassifier | TableRegressor
    study: Study
    _report: Report = field(compare=False)

    @property
    def verdict(self) -> Verdict | None:
        return self._report.verdict

    @property
    def best(self) -> Trial:
        assert self.study.best
        return self.study.best

    @property
    def blend(self) -> list[BlendMember]:
        return self._report.blend

    @property
    def warnings(self) -> list[JobWarning]:
        return [
            each.model_copy(update={"message": _in_python_terms(each.message)})
            for each in self._report.warnings
        ]

    def __repr__(self) -> str:
        ends = {"heading": "\n"}
        parts = [each.text + ends.get(each.tone, "\n\n") for each in self._paragraphs()]
        return printable("".join(parts).rstrip())

    def _repr_html_(self) -> str:
        styles = {
            "heading": "font-weight: bold; margin: 1em 0 0",
            "warning": "border-left: 3px solid #E69F00; padding-left: 0.6em; margin: 0.6em 0",
        }
        return "".join(
            f'<pre style="white-space: pre-wrap; {styles.get(each.tone, "margin: 0.6em 0")}">'
            f"{html.escape(each.text)}</pre>"
            for each in self._paragraphs()
        )

    def _paragraphs(self) -> list[Paragraph]:
        others = [w.message for w in self._report.warnings if w.code not in BESIDE_THE_SCORE]
        return [
            Paragraph(_in_python_terms(each.text), each.tone) if each.tone == "warning" else each
            for each in [*self._report.paragraphs(), *(Paragraph(m, "warning") for m in others)]
        ]


def tune(
    table: Frame | str | os.PathLike[str],
    target: str,
    *,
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
        The column to predict.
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
        settings, reading = _parsed({"target": target, **options})
        prepare_place(size, cluster, "tuner.tuning.preload")
        name, content = name_and_content(table)
        file = TableFile.read(name, Source(content, reading), settings.unused)
        prepared = prepare(file.table, settings)
    for warning in prepared.warnings if progress else []:
        print(f"Warning: {printable(_in_python_terms(warning.message))}", file=sys.stderr)
    resources = Resources(size, cluster)
    with ProgressBar(prepared.problem.setup.metric, is_shown=progress) as bar:
        listener = Listener(bar.update, bar.say, finishes_if_interrupted=True)
        if db is None:
            return _in_memory(prepared, resources, listener, began)
        return _stored(db, file, settings, prepared, resources, listener, began)


def _in_memory(
    prepared: Prepared, resources: Resources, listener: Listener, began: float
) -> TuneResult:
    study = StudyState(prepared.plan)
    delivery = search_and_deliver(prepared.problem, study, resources, listener, began)
    assert delivery  # there is no earlier model that could stay
    study.detach()
    report = Report(
        **prepared.problem.setup.model_dump(),
        **dict(summary_of(study, delivery)),
        direction=study.plan.direction,
        seed=study.plan.seed,
        trials_done=study.trials_done,
        seconds=study.clock.seconds,
        stop_reason=study.stop_reason,
        best=TrialView.of(delivery.trial),
        records=[(t.number, t.score) for t in study.trials if t.score is not None],
        warnings=[JobWarning(**asdict(each)) for each in [*prepared.warnings, *delivery.warnings]],
        verdict=delivery.verdict,
    )
    return TuneResult(delivery.model, study_of(study), report)


def _stored(
    db: str | os.PathLike[str],
    file: TableFile,
    settings: TuneSettings,
    prepared: Prepared,
    resources: Resources,
    listener: Listener,
    began: float,
) -> TuneResult:
    # Here, so that SQLAlchemy loads only for those who ask for a database.
    from tuner.jobs.create import start_here
    from tuner.jobs.results import load_model
    from tuner.jobs.run import run_job
    from tuner.jobs.views import job_view
    from tuner.store.database import Database

    lease = start_here(Database(db), file, settings, prepared)
    try:
        study = run_job(lease, resources, listener, prepared.problem, began)
    except KeyboardInterrupt:
        lease.release("cancelled")
        raise
    job = job_view(lease.db, lease.job.id)
    if job.status == "failed":
        raise TunerError(job.error)
    return TuneResult(load_model(lease.db, job.id), study_of(study), job)


def _parsed(given: Json) -> tuple[TuneSettings, ReadingOptions]:
    known = TuneSettings.model_fields | ReadingOptions.model_fields
    for name in given.keys() - known.keys():
        if name in _NAMES_ELSEWHERE:
            raise InputError(f"Unknown option {name!r}. Did you mean {_NAMES_ELSEWHERE[name]!r}?")
        raise unknown_name("option", name, known, list_all=True)
    if not isinstance(given["target"], str | int):
        raise InputError("The target must be the name of one of the table's columns.")
    given = as_request(given)
    for name in ("drop", "keep", "missing", "category", "number"):
        if name in given:
            is_many = isinstance(given[name], Iterable) and not isinstance(given[name], str)
            given[name] = list(map(str, given[name] if is_many else [given[name]]))
    for name in given.keys() & {"target", "group", "time_column"}:
        given[name] = str(given[name])  # a frame's columns may be numbered
    reading = {name: given.pop(name) for name in ReadingOptions.model_fields if name in given}
    try:
        return TuneSettings(**plain(given)), ReadingOptions(**plain(reading))
    except ValidationError as error:
        wrong = error.errors()[0]
        raise InputError(f"{wrong['loc'][0]}: {wrong['msg']}.") from None


def _in_python_terms(message: str) -> str:
    """Messages name the command line's options. Here the keywords have the same names."""
    message = re.sub(r"(?<!\S)--(task|decimal|dates) ([a-z][a-z-]+)", r'\1="\2"', message)
    return re.sub(r"(?<!\S)--([a-z][a-z-]+)", lambda m: f"`{m[1].replace('-', '_')}`", message)


@contextmanager
def _errors_in_python_terms() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        error.args = (_in_python_terms(str(error)),)
        raise
