"""A table's job in this process, with no workers to start."""

import io
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd

from tuner.study.state import StudyState
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import read_table
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.job import run_steps
from tuner.tuning.out_of_fold import InMemory
from tuner.tuning.prepare import prepare
from tuner.tuning.resources import Listener, Resources
from tuner.tuning.settings import TuneSettings
from tuner.workers.calls import InProcess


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


def prepared(table, own=None, **settings):
    given = TuneSettings(**{"target": "y", "seed": 0} | settings)
    return prepare(read_table(source(table)), given, own)


def shop(rows=400, seed=0):
    """`y` follows from `strong` and `kind`, a little from `weak`, and not from `noise`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({name: rng.normal(size=rows) for name in ("strong", "weak", "noise")})
    table["kind"] = rng.choice(["a", "b", "c"], rows)
    signal = 2 * table["strong"] + 0.5 * table["weak"] + 2 * (table["kind"] == "a")
    return table.assign(y=signal + rng.normal(size=rows))


def as_classes(table, cuts=(0.7,), labels=("no", "yes")):
    return table.assign(y=np.array(labels)[np.searchsorted(cuts, table["y"])])


def found(table, **settings):
    return [(warning.code, warning.columns) for warning in prepared(table, **settings).warnings]


def run(job, study=None, workers=None, storage=None, earlier=None, listener=None, spent=0):
    """The job's steps, of whose time budget so many seconds are `spent` already."""
    study, workers = study or StudyState(job.plan), workers or InProcess(TableEvaluator(job))
    storage, began = InMemory() if storage is None else storage, time.monotonic() - spent
    listener = listener or Listener()
    return run_steps(job, study, workers, storage, earlier, Resources(), listener, began)


def tune(table, **settings):
    job = prepared(table, **{"model": "linear", "n_trials": 2} | settings)
    study = StudyState(job.plan)
    result = run(job, study)
    assert not [trial.error for trial in study.trials if trial.error]
    codes = [each.code for each in [*job.warnings, *result.warnings]]
    return SimpleNamespace(**vars(result), **dict(result.summary), study=study, codes=codes)
