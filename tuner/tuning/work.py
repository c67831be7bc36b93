"""What a worker holds for a table's job, and the calls that it answers."""

import warnings
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline

from tuner.engine.arrays import Array, Indices, Split, Values
from tuner.engine.plan import Plan
from tuner.engine.values import Params
from tuner.errors import TunerError
from tuner.evaluation import loop
from tuner.evaluation.folds import CrossValidation
from tuner.evaluation.loop import commonest_failure
from tuner.evaluation.state import StudyState
from tuner.evaluation.workers import InProcess
from tuner.models import metrics
from tuner.models.calibration import Calibration, Spread, logits_of
from tuner.models.decision import Decision, Logits, decide, needs_decision
from tuner.models.delivered import Calibrated
from tuner.models.metrics import Predictions
from tuner.models.sampling import subsample
from tuner.tuning.problem import Problem
from tuner.tuning.splits import Partition
from tuner.tuning.verdict import jackknife

Answer = Predictions | Logits
"""What a model makes of some rows. A classifier's logits are calibrated afterwards."""


class TableWork(CrossValidation):
    """The `Evaluator` of a table's job, which also makes its final fits."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._recipe, self._target = problem, problem.recipe, problem.target
        scorer = get_scorer(self._recipe.metric) if not self._recipe.calibrates else self._score
        splits = problem.partition.splits()
        # A search tries bad settings on purpose; their scores say more than their warnings.
        with warnings.catch_warnings(action="ignore"):
            super().__init__(None, problem.X, problem.target.y, splits, scorer, fixed_steps=1)

    def configured(self, params: Params) -> Pipeline:
        return self._recipe.pipeline(params)

    def variant(self, params: Params) -> Hashable:
        return self._recipe.family(params).needs

    def answer(self, params: Params, split: Split, most_rows: int) -> Answer:
        """Fit on one side of a split, and say what the model makes of the other."""
        train = self._at_most(split[0], most_rows)
        with self.callers_settings():
            model, X = self._fit(params, train, self.y[train], self._rates), self.X.iloc[split[1]]
            if self._recipe.calibrates:
                answer: Logits = model[-1].logits(model[0].transform(X))
                return answer
            if self._target.labels is None:
                return Predictions(model.predict(X))
            chances = np.zeros((len(X), len(self._target.labels)))
            chances[:, model.classes_] = model.predict_proba(X)
            return Predictions(model.predict(X), chances)

    def refit(self, params: Params, most_rows: int) -> Pipeline:
        """The pipeline to deliver, which numbers the classes in the order of their labels."""
        rows = self._at_most(np.arange(len(self.y)), most_rows)
        y, rates = self.y[rows], self._rates
        if self._target.is_swapped:
            y, rates = 1 - y, rates[::-1]
        with self.callers_settings():
            return self._fit(params, rows, y, rates)

    def search(self, plan: Plan, partition: Partition) -> tuple[Params, int]:
        """For nested cross-validation: the winner of a search on some rows, and its trials."""
        study, work = StudyState(plan), TableWork(replace(self._problem, partition=partition))
        loop.run(study, work, InProcess(work), prunes=self._problem.setup.racing)
        if study.best is None:
            raise TunerError(f"Every trial failed. {commonest_failure(study.trials)}")
        return study.best.params, study.trials_done

    def jackknife(self, rows: Indices, predictions: Predictions) -> Array:
        batches = self._problem.partition.batches_of(rows)
        return jackknife(self._recipe.metric, self.y[rows], predictions, batches)

    @property
    def _rates(self) -> Array:
        """Each class's share of the table. A regression has none."""
        counts = np.empty(0) if self._target.labels is None else self._target.class_counts()
        return counts / len(self.y)

    def _fit(self, params: Params, rows: Indices, y: Values, rates: Array) -> Pipeline:
        model = self._recipe.pipeline(params, is_final=True)
        if self._recipe.calibrates:
            model.set_params(model=Calibrated(model[-1], rates))
        return model.fit(self.X if len(rows) == len(self.y) else self.X.iloc[rows], y)

    def _score(self, model: Pipeline, X: Array, y: Indices) -> float:
        """A classifier's score on a fold, as it would be once calibrated.

        The fold's own rows calibrate it. That is a slope and the classes' shares, and the
        threshold follows from those alone, so it learns next to nothing from their labels.
        """
        metric, logits = self._recipe.metric, logits_of(model, X, self._rates)
        spread = Spread.of(logits)
        standardised = spread.standardised(logits)
        decision = Decision.plain(Calibration.none(spread))
        if needs_decision(metric):
            counts = np.bincount(y, minlength=logits.shape[1])
            decision = decide(
                metric, [Logits(standardised, spread)], y, counts, trusts_labels=False
            )
        return metrics.score(metric, y, decision.predictions(standardised))

    def _at_most(self, rows: Indices, size: int) -> Indices:
        classes = None if self._target.labels is None else self.y[rows]
        return rows[subsample(len(rows), classes, size, self._recipe.seed)]
