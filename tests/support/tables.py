"""A table's job in this process, with no workers to start."""

import io
import time
from dataclasses import dataclass

import pandas as pd

from tuner.evaluation.state import StudyState
from tuner.evaluation.workers import InProcess
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import read_table
from tuner.tuning.prepare import prepare
from tuner.tuning.run import Run
from tuner.tuning.settings import TuneSettings


def saved(table, form="csv", **options):
    file = io.BytesIO()
    getattr(table, f"to_{form}")(file, **{"index": False} | options)
    return file.getvalue()


def source(table, **options):
    """Of a data frame as CSV, of text, or of a file's bytes."""
    content = saved(table) if isinstance(table, pd.DataFrame) else table
    return Source(
        content.encode() if isinstance(content, str) else content, ReadingOptions(**options)
    )


def prepared(table, **settings):
    return prepare(read_table(source(table)), TuneSettings(**{"target": "y", "seed": 0} | settings))


def found(table, **settings):
    return [(concern.code, concern.columns) for concern in prepared(table, **settings).warnings]


@dataclass
class Tuned:
    study: object
    model: object
    verdict: object
    codes: list
    blend: list


def tune(table, **settings):
    job = prepared(table, **{"model": "linear", "n_trials": 2} | settings)
    study = StudyState(job.plan)
    run = Run(job.problem, study)
    run.search(InProcess(run.work), time.monotonic())
    assert not [trial.error for trial in study.trials if trial.error]
    delivery = run.deliver(InProcess(run.work))
    codes = [each.code for each in [*job.warnings, *delivery.warnings]]
    return Tuned(study, delivery.model, delivery.verdict, codes, delivery.blend)
