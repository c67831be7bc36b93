"""What `tune` gives."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from tuner.engine.trial import Trial
from tuner.engine.values import Json
from tuner.errors import ConflictError, printable
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.families.family import Family
from tuner.models.scorers import Scorer
from tuner.study.study import Study
from tuner.tables.reading.grid import Source
from tuner.tables.table import TableFile
from tuner.tables.warnings import JobWarning
from tuner.tuning.finished import FinishedJob
from tuner.tuning.held_out import HeldOut
from tuner.tuning.mistakes import Errors
from tuner.tuning.report import BESIDE_THE_SCORE, BlendMember, Paragraph, Report
from tuner.tuning.scores import ColumnImportance, Comparison, RareClass, Verdict
from tuner.tuning.slices import slices
from tuner.utils.option_names import in_python_terms


@dataclass(frozen=True)
class Origin:
    """What a result came from. The file is read again when it is needed, to save memory."""

    name: str
    source: Source
    settings: Json
    family: Family | None
    db: str | None
    held_out: tuple[int, ...] = ()
    scorer: Scorer | None = None
    test: Source | None = None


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
    held_out : DataFrame
        The verdict's rows. Each has its position `row` in your table or test file, the `truth`, the
        `prediction`, and any probabilities and `weight`.
    best : Trial
        The best trial, with its `params` and the search's own `score`.
    blend : list
        With `auto`, the model's members. Each has a `trial`, a `model`, a `weight` and `params`.
    importance : list
        What drives the model, largest first. Each has a `column`, the `loss` of score when that is
        shuffled, and the `low` and `high` of its 95% interval.
    rare_classes : list
        How well the labels find each rare class. Each has a `label`, a `precision` and a `recall`.
    errors : object or None
        How it errs on the verdict's rows, for `tuner.plots`.
    comparison : object or None
        With `from_job`: the `old` and the `new` score, a `conclusion` and a `sentence`.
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
    errors: Errors | None
    _report: Report = field(compare=False)
    _origin: Origin = field(compare=False)
    _held_out: HeldOut | None = field(default=None, compare=False)

    def slices(self, column: str) -> pd.DataFrame:
        """Score the verdict's rows for each value or range of any of the table's columns.

        Each slice has a `value`, its number of `rows`, a `score`, and the `low` and `high` of a 95%
        interval. Where one of those cannot be worked out, its `note` says why.
        """
        held_out, finished = self._verdicts_rows(), self._finished()
        table, origin = finished.file.table, self._origin
        found = slices(held_out, str(column), finished.setup, table, origin.test, origin.scorer)
        numbers = dict.fromkeys(["score", "low", "high"], float)
        return pd.DataFrame(map(dict, found)).astype(numbers)

    def save_code(self, path: str | os.PathLike[str]) -> None:
        """Write a script that trains the model again, beside its helpers and a frame's rows."""
        from tuner.export.script import script_of

        script_of(self._finished()).save(Path(path))

    def save_mlflow(self, folder: str | os.PathLike[str]) -> None:
        """Write the model as a folder that MLflow can serve."""
        from tuner.export.mlflow_model import save_for_mlflow

        save_for_mlflow(self.model, Path(folder))

    @property
    def held_out(self) -> pd.DataFrame:
        return self._verdicts_rows().frame()

    @property
    def importance(self) -> list[ColumnImportance]:
        return self._report.importance

    @property
    def rare_classes(self) -> list[RareClass]:
        return self._report.rare_classes

    @property
    def comparison(self) -> Comparison | None:
        return self._report.comparison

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
            each.model_copy(update={"message": in_python_terms(each.message)})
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

    def _verdicts_rows(self) -> HeldOut:
        if not self.verdict:
            raise ConflictError("This result has no verdict, and so no held-out rows.")
        if not self._held_out:
            raise ConflictError(
                "This result is from an earlier release, which did not keep the verdict's rows. "
                "Tune again with the same seed to get them."
            )
        return self._held_out

    def _finished(self) -> FinishedJob:
        origin = self._origin
        file = TableFile.read(origin.name, origin.source, kinds=origin.settings["kinds"])
        return FinishedJob(
            self.model,
            self._report,
            self.verdict,
            id=self.study.id,
            file=file,
            settings=origin.settings,
            trials=self.study.trials,
            held_out=np.array(origin.held_out, dtype=np.intp),
        )

    def _paragraphs(self) -> list[Paragraph]:
        others = [w.message for w in self._report.warnings if w.code not in BESIDE_THE_SCORE]
        return [
            Paragraph(in_python_terms(each.text), each.tone) if each.tone == "warning" else each
            for each in [*self._report.paragraphs(), *(Paragraph(m, "warning") for m in others)]
        ]
