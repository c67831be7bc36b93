"""A table's job without its database and its processes."""

import io
import math
from dataclasses import dataclass

import pandas as pd

from tuner import Study
from tuner.evaluation.loop import RunLoop
from tuner.evaluation.workers import InProcess
from tuner.jobs.create import TableFile, draft_job
from tuner.jobs.finish import Finisher
from tuner.jobs.problem import Problem, frame_problem
from tuner.jobs.settings import TuneSettings
from tuner.jobs.work import TableWork
from tuner.models.splits import Partition
from tuner.tables.options import ReadingOptions


def saved(table, form="csv", **options):
    file = io.BytesIO()
    getattr(table, f"to_{form}")(file, **{"index": False} | options)
    return file.getvalue()


def file_of(table):
    content = saved(table) if isinstance(table, pd.DataFrame) else table
    return TableFile.read("table", content, ReadingOptions())


def frame(table, **settings):
    return frame_problem(file_of(table).table, TuneSettings(**{"target": "y"} | settings), seed=0)


def found(table, **settings):
    return [(concern.code, concern.columns) for concern in frame(table, **settings).concerns]


@dataclass
class Tuned:
    study: object
    model: object
    verdict: object
    codes: list


def tune(table, **settings):
    file, usual = file_of(table), {"target": "y", "model": "linear", "n_trials": 2, "seed": 0}
    draft = draft_job(file, TuneSettings(**usual | settings))
    plan, partition = draft["plan"], Partition.from_bytes(draft["split"])
    problem = Problem.restore(file.table, draft["settings"], partition, plan.seed)
    study, work = Study.from_plan(plan), TableWork(problem)
    RunLoop(study, InProcess(work), len(work.splits)).run()
    assert not [trial.error for trial in study.trials if trial.error]
    ending = Finisher(problem, plan, 1).finish(
        InProcess(work), study.best, study.trials_done, math.inf
    )
    codes = [each["code"] for each in draft["warnings"]] + [each.code for each in ending.concerns]
    return Tuned(study, ending.model, ending.verdict, codes)
