"""The result of a table's job, whether a database or a `TuneResult` holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from tuner.engine.arrays import Indices
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial
from tuner.engine.values import Json, Params
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.spaces import FAMILY
from tuner.tables.table import TableFile
from tuner.tables.warnings import JobWarning
from tuner.tuning.held_out import HeldOut
from tuner.tuning.mistakes import Errors
from tuner.tuning.prepared import Setup
from tuner.tuning.report import Summary
from tuner.tuning.scores import Verdict
from tuner.tuning.settings import TuneSettings

_BEST_INHERITED = 3


@dataclass(frozen=True)
class Result:
    """What a table's job delivers. `Report` is the view of it that people and programs read."""

    model: TableClassifier | TableRegressor
    summary: Summary
    verdict: Verdict | None = None
    errors: Errors | None = None
    warnings: list[JobWarning] = field(default_factory=list)
    verdict_rows: HeldOut | None = None


@dataclass(frozen=True, kw_only=True)
class FinishedJob(Result):
    """A result with what it was made from, to export its model or start another job from it."""

    id: int | None
    file: TableFile
    settings: Json
    """The settings that it was asked for, with the fields of its `Setup`."""
    trials: Sequence[Trial]
    held_out: Indices
    """The rows of its `frame` that its search never saw."""

    @cached_property
    def setup(self) -> Setup:
        return Setup.model_validate(self.settings)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows that its model could learn from."""
        return self.setup.rows_of(self.file.table)

    @property
    def best_settings(self) -> list[Params]:
        """The settings of its blend's members and of its best trials, each with its family."""
        merit_of = Objectives(self.setup.direction).merit_of
        by_number = {trial.number: trial for trial in self.trials}
        complete = [trial for trial in self.trials if trial.status == "complete"]
        best = sorted(complete, key=lambda trial: -merit_of(trial))[:_BEST_INHERITED]
        numbers = [*(member.trial for member in self.summary.blend), *(t.number for t in best)]
        return [{FAMILY: self.setup.model} | by_number[n].params for n in dict.fromkeys(numbers)]


def recorded_settings(settings: TuneSettings, setup: Setup) -> Json:
    return settings.model_dump(include=set(TuneSettings.model_fields)) | setup.model_dump()
