"""What a worker holds for a table's job, and the calls that it answers."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any

from sklearn.metrics import get_scorer

from tuner.evaluation.folds import CrossValidation
from tuner.jobs.problem import Problem
from tuner.models.catalogue import FAMILIES
from tuner.models.delivered import TableClassifier, TableRegressor
from tuner.tables.conform import Layout
from tuner.tables.options import ReadingOptions


class TableWork(CrossValidation):
    def __init__(self, problem: Problem, reading: ReadingOptions) -> None:
        self._recipe, self._target = problem.recipe, problem.target
        self._layout = Layout.of(problem.X, problem.recipe.kinds, reading)
        scorer = get_scorer(problem.recipe.metric)
        # A search tries bad settings on purpose; their scores say more than their warnings.
        with warnings.catch_warnings(action="ignore"):
            super().__init__(
                None, problem.X, problem.target.y, problem.splits, scorer, fixed_steps=1
            )

    def configured(self, params: Mapping[str, Any]) -> Any:
        return self._recipe.pipeline(params)

    def variant(self, params: Mapping[str, Any]) -> Hashable:
        return FAMILIES[self._recipe.family_name(params)].needs

    def refit(self, params: Mapping[str, Any]) -> bytes:
        """The model's file, fitted on all rows."""
        labels = self._target.labels
        pipeline = self._recipe.pipeline(params, is_final=True)
        model = (TableRegressor if labels is None else TableClassifier)(
            pipeline, self._layout, self._target.name
        )
        with self.callers_settings():
            return model.fit_typed(self.X, self.y if labels is None else labels[self.y]).to_bytes()
