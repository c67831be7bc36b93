"""What a worker holds for a table's job, and the calls that it answers."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer

from tuner.evaluation.folds import CrossValidation, Rows
from tuner.jobs.create import TableFile
from tuner.jobs.problem import Problem
from tuner.models.catalogue import FAMILIES
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.models.metrics import dummy
from tuner.models.splits import subsample
from tuner.models.verdict import Array, jackknife
from tuner.tables.conform import Layout


class TableWork(CrossValidation):
    def __init__(self, problem: Problem, file: TableFile) -> None:
        self._recipe, self._target, self._partition = (
            problem.recipe,
            problem.target,
            problem.partition,
        )
        self._layout = Layout.of(file.table, list(problem.recipe.kinds), file.reading)
        scorer, splits = get_scorer(problem.recipe.metric), problem.partition.splits()
        # A search tries bad settings on purpose; their scores say more than their warnings.
        with warnings.catch_warnings(action="ignore"):
            super().__init__(None, problem.X, problem.target.y, splits, scorer, fixed_steps=1)

    def configured(self, params: Mapping[str, Any]) -> Any:
        return self._recipe.pipeline(params)

    def variant(self, params: Mapping[str, Any]) -> Hashable:
        return FAMILIES[self._recipe.family_name(params)].needs

    def held_out_scores(self, params: Mapping[str, Any] | None, most_rows: int) -> Array:
        """Fit on the other rows and score on the held-out ones. None stands for the dummy."""
        split = self._partition.verdict_split()
        assert split
        train, held = self._at_most(split[0], most_rows), split[1]
        model = dummy(self._recipe.task) if params is None else self.configured(params)
        with self.callers_settings():
            model.fit(self.X.iloc[train], self.y[train])
            return jackknife(
                model, self.scorer, self.X.iloc[held], self.y[held], self._partition.batches
            )

    def refit(self, params: Mapping[str, Any], most_rows: int) -> bytes:
        """The file of the model to deliver."""
        labels, rows = self._target.labels, self._at_most(np.arange(len(self.y)), most_rows)
        X = self.X if len(rows) == len(self.y) else self.X.iloc[rows]
        kind = TableRegressor if labels is None else TableClassifier
        model = kind(self._recipe.pipeline(params, is_final=True), self._layout, self._target.name)
        with self.callers_settings():
            return model.fit_typed(
                X, self.y[rows] if labels is None else labels[self.y[rows]]
            ).to_bytes()

    def _at_most(self, rows: Rows, size: int) -> Rows:
        classes = None if self._target.labels is None else self.y[rows]
        return rows[subsample(len(rows), classes, size, self._recipe.seed)]
