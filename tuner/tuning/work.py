"""What a worker holds for a table's job, and the calls that it answers."""

import math
import time
import warnings
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TypedDict

import numpy as np
import sklearn
from cachetools import LRUCache
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import gen_batches

from tuner.engine.arrays import Array, Indices, Split, Values
from tuner.engine.trial import Measurement
from tuner.engine.values import Params
from tuner.models import metrics
from tuner.models.calibration import Calibration
from tuner.models.decision import Decision, Logits, decide
from tuner.models.delivered import Calibrated, Floored, ModelPipeline
from tuner.models.encoders.text import NGrams, Topics
from tuner.models.metrics import Predictions
from tuner.models.preprocessing import Matrix, stacked
from tuner.models.sampling import at_most
from tuner.models.spaces import SEARCH_ROWS
from tuner.models.stopping import Iterative
from tuner.study.folds import MeanOverFolds, size_in_bytes
from tuner.tuning.importance import Shuffles, rows_of, shuffled
from tuner.tuning.problem import Problem
from tuner.tuning.sizes import fit_seconds
from tuner.tuning.verdict import jackknife

Answer = Predictions | Logits
"""What a model makes of some rows. A classifier's logits are calibrated afterwards."""

_MOST_KEPT_BYTES = 256 * 2**20
"""Of preprocessed blocks that each worker keeps."""
_SHUFFLED_AT_ONCE = 500_000
"""Cells of the table."""
_NO_ROWS = np.empty(0, dtype=np.intp)


class FoldDetails(TypedDict):
    """What a trial stores of each fold, from which its final fits are planned."""

    rows: int
    rounds: int
    """Zero for a model that does not stop early."""
    fit_seconds: float
    """For each round, if it has any."""
    prepare_seconds: float
    predict_seconds: float
    """For each row, like the next."""
    score_seconds: float


@dataclass(frozen=True)
class Fit:
    params: Params
    most_rows: float = math.inf
    seconds: float = math.inf
    """After so long, a model that can stop early does."""
    copy: int = 0
    shuffles: Shuffles | None = None


@dataclass(frozen=True)
class Answered:
    answer: Answer
    rounds: int
    shuffled: Answer | None = None
    """For the rows of the fit's `shuffles`, in each of their orders."""


@dataclass(frozen=True)
class _Block:
    transformer: BaseEstimator
    train: Matrix
    test: Matrix | None
    seconds: float


@dataclass(frozen=True)
class _Fitted:
    model: BaseEstimator
    blocks: dict[str, _Block]
    X_test: Matrix
    rows: int
    seconds: float


def joined(answers: Sequence[object]) -> Answer:
    if parts := [answer for answer in answers if isinstance(answer, Logits)]:
        return Logits.joined(parts)
    return Predictions.joined([answer for answer in answers if isinstance(answer, Predictions)])


def core_of(model: BaseEstimator) -> BaseEstimator:
    """The estimator inside a fitted pipeline's last step."""
    return model.estimator_ if isinstance(model, Calibrated | Floored) else model


def rounds_of(model: BaseEstimator) -> int:
    return core.rounds_ if isinstance(core := core_of(model), Iterative) else 0


class TableWork(MeanOverFolds):
    """The `Evaluator` of a table's job, which also makes its final fits."""

    def __init__(self, problem: Problem, time_budget: float | None = None) -> None:
        self.problem, self.time_budget = problem, time_budget
        self._recipe, self._target, self._y = problem.recipe, problem.target, problem.target.y
        self._folds = problem.folds
        self._blocks: LRUCache[Hashable, _Block] = LRUCache(_MOST_KEPT_BYTES, _bytes_of)

    @property
    def n_steps(self) -> int:
        return len(self._folds)

    def measure(self, params: Params, step: int) -> Measurement:
        """A model that stops early does so by the rows that it is then scored on."""
        start, (train, test) = time.perf_counter(), self._folds[step]
        rows = min(params.get(SEARCH_ROWS, math.inf), len(train))
        fit = Fit(params, rows, fit_seconds(self.time_budget, rows, len(self._y)))
        with _quietly():
            fitted = self._fit(fit, (train, test), is_searching=True)
            fitted_at = time.perf_counter()
            answer = self._answer(fitted)
            answered_at = time.perf_counter()
            predictions, smooth = self._as_delivered(answer, test)
            decided_at = time.perf_counter()
            score = self._target.score(self._recipe.metric, test, predictions)
        details = FoldDetails(
            rows=fitted.rows,
            rounds=rounds_of(fitted.model),
            fit_seconds=fitted.seconds / getattr(core_of(fitted.model), "rounds_run_", 1),
            prepare_seconds=sum(block.seconds for block in fitted.blocks.values()),
            predict_seconds=(answered_at - fitted_at) / len(test),
            score_seconds=(time.perf_counter() - decided_at) / len(test),
        )
        return Measurement(score, time.perf_counter() - start, dict(details), smooth, answer)

    def answer(self, fit: Fit, split: Split) -> Answered:
        """Fit on one side of a split, and say what the model makes of the other."""
        with _quietly():
            fitted = self._fit(fit, split)
            further = (
                self._answer_shuffled(fitted, fit.shuffles, split[1]) if fit.shuffles else None
            )
            return Answered(self._answer(fitted), rounds_of(fitted.model), further)

    def refit(self, fit: Fit) -> Pipeline:
        """The pipeline to deliver, which numbers the classes in the order of their labels."""
        with _quietly():
            everything = np.arange(len(self._y)), _NO_ROWS
            fitted = self._fit(fit, everything, swaps=self._target.is_swapped)
        if rounds := rounds_of(fitted.model):  # the clock may have allowed fewer than were asked
            name = "rounds" if core_of(fitted.model) is fitted.model else "estimator__rounds"
            fitted.model.set_params(**{name: rounds})
        blocks = [(name, block.transformer) for name, block in fitted.blocks.items()]
        prepare = FeatureUnion(blocks, verbose_feature_names_out=False)
        return ModelPipeline([("prepare", prepare), ("model", fitted.model)])

    def jackknife(self, rows: Indices, predictions: Predictions) -> Array:
        batches = self.problem.partition.batches_of(rows)
        weights = self._target.weights_of(rows)
        return jackknife(self._recipe.metric, self._y[rows], predictions, batches, weights)

    def _fit(
        self, fit: Fit, split: Split, *, is_searching: bool = False, swaps: bool = False
    ) -> _Fitted:
        began, (whole, test) = time.monotonic(), split
        train = at_most(whole, self._target.classes, fit.most_rows, self._recipe.seed)
        y = 1 - self._y if swaps else self._y
        blocks = self._prepared(fit.params, (train, test), y)
        X = stacked([block.train for block in blocks.values()])
        X_test = stacked([block.test for block in blocks.values()]) if len(test) else X[:0]
        model = self._recipe.estimator(fit.params, fit.copy)
        start, options = time.monotonic(), dict[str, object]()
        if self._target.weights is not None:
            options["sample_weight"] = self._target.weights[train]
        if isinstance(model, Iterative):
            options["deadline"] = max(began + fit.seconds, start + fit.seconds / 2)
            options["validation"] = (
                (X_test, y[test], self._target.weights_of(test)) if is_searching else None
            )
        if self._recipe.calibrates:
            counts = self._target.class_counts(whole)[:: -1 if swaps else 1]
            standardises = self._recipe.family(fit.params).logits_grow
            model = Calibrated(model, counts / counts.sum(), standardises)
            options["sampled_from"] = counts
        else:
            floor = metrics.least_prediction(self._recipe.metric, y[whole])
            model = model if floor is None else Floored(model, floor)
        model.fit(X, y[train], **options)
        return _Fitted(model, blocks, X_test, len(train), time.monotonic() - start)

    def _prepared(self, params: Params, split: Split, y: Values) -> dict[str, _Block]:
        (train, test), X, blocks = split, self.problem.X, {}
        rows, frames = (hash(train.tobytes()), hash(test.tobytes())), None
        for name, transformer in self._recipe.blocks(params).items():
            if (block := self._blocks.get((name, rows))) is None:
                start = time.perf_counter()
                frames = frames or (X if len(train) == len(X) else X.iloc[train], X.iloc[test])
                columns = transformer.fit_transform(frames[0], y[train])
                others = transformer.transform(frames[1]) if len(test) else None
                block = _Block(transformer, columns, others, time.perf_counter() - start)
                with suppress(ValueError):  # it alone is too large to keep
                    self._blocks[name, rows] = block
            blocks[name] = block
        return blocks

    def _answer(self, fitted: _Fitted) -> Answer:
        model, X = fitted.model, fitted.X_test
        if isinstance(model, Calibrated):
            return model.logits(X)
        return Predictions(np.asarray(model.predict(X), dtype=float))

    def _answer_shuffled(self, fitted: _Fitted, shuffles: Shuffles, held: Indices) -> Answer:
        X = self.problem.X.iloc[shuffles.rows(held, self._target.classes)]
        orders, answers = list(shuffles.orders(len(X))), []
        # Text is slow to encode, and a block of it has one column, so its rows are shuffled after.
        texts = {
            name: (block.transformer.column, block.transformer.transform(X))
            for name, block in fitted.blocks.items()
            if isinstance(block.transformer, NGrams | Topics)
        }
        for some in gen_batches(len(orders), max(1, _SHUFFLED_AT_ONCE // X.size)):
            copies = shuffled(X, orders[some])
            parts = [
                texts[name][1][rows_of(texts[name][0], orders[some])]
                if name in texts
                else block.transformer.transform(copies)
                for name, block in fitted.blocks.items()
            ]
            answers.append(self._answer(replace(fitted, X_test=stacked(parts))))
        return joined(answers)

    def _as_delivered(self, answer: Answer, rows: Indices) -> tuple[Predictions, float | None]:
        """A fold's calibrated predictions and, if the metric counts labels, minus the log loss.

        The fold's own rows calibrate them. That is a slope and the classes' shares, and the
        threshold follows from those alone, so it learns next to nothing from their labels.
        """
        if isinstance(answer, Predictions):
            return answer, None
        metric, y, weights = self._recipe.metric, self._y[rows], self._target.weights_of(rows)
        counts = np.bincount(y, weights, self._recipe.classes).astype(float)
        decision = Decision.plain(Calibration.none(answer.spread))
        if metrics.looks_at(metric) != "ranks":
            decision = decide(metric, answer, y, counts, weights, trusts_labels=False)
        predictions = decision.predictions(answer.standardised)
        if metrics.looks_at(metric) != "labels" or predictions.probabilities is None:
            return predictions, None
        chances = predictions.probabilities[np.arange(len(y)), y]
        return predictions, float(np.average(np.log(chances.clip(1e-12)), weights=weights))


@contextmanager
def _quietly() -> Iterator[None]:
    """A search tries bad settings on purpose; their scores say more than their warnings."""
    with (
        warnings.catch_warnings(action="ignore"),
        sklearn.config_context(transform_output="default"),
    ):
        yield


def _bytes_of(block: _Block) -> float:
    return sum(size_in_bytes(each) for each in (block.train, block.test) if each is not None)
