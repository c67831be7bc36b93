"""What a worker does for a table's job: one fit at a time, on a fold, a split or all rows."""

import math
import time
import warnings
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NotRequired, TypedDict

import numpy as np
import sklearn
from cachetools import LRUCache
from sklearn.base import BaseEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import gen_batches

from tuner.engine.arrays import Indices, Split
from tuner.engine.trial import Measurement
from tuner.engine.values import Params
from tuner.errors import TunerError
from tuner.models.delivered import Calibrated, ModelPipeline, Transformed
from tuner.models.encoders.text import NGrams, Topics
from tuner.models.families.family import Size
from tuner.models.losses import SQUARED
from tuner.models.predictions import Output
from tuner.models.preprocessing import Matrix, stacked
from tuner.models.rows import Rows
from tuner.models.sampling import at_most
from tuner.models.spaces import SEARCH_ROWS
from tuner.models.stopping import ROUNDS_GROWTH, Iterative
from tuner.models.tasks import Classification
from tuner.study.folds import MeanOverFolds, size_in_bytes
from tuner.tuning.evaluation.importance import Shuffles, rows_of, shuffled
from tuner.tuning.predict_time import LIMIT_ROWS, TIMED_ROWS, cpu_seconds
from tuner.tuning.preparation.sizes import most_fit_cost
from tuner.tuning.prepared import Prepared

_MOST_KEPT_BYTES = 256 * 2**20
"""Each worker keeps so much of preprocessed columns, for later fits on the same rows."""
_SHUFFLED_CELLS_AT_ONCE = 500_000
_FEWER_ROUNDS = 0.75
"""Part of a prediction's time does not fall with its rounds, so they are cut by more."""
_SLOWEST_PACE = 1.3
"""Under a time budget, the clock stops a fit that takes so many times its most cost."""
_FEWEST_ROUNDS = 10
"""A fit gets so many rounds whatever they cost, since fewer would say nothing of its settings."""


class FoldDetails(TypedDict):
    """What a trial stores of each fold, from which its final fits are planned."""

    rows: int
    rounds: int
    """It is zero for a model that does not stop early."""
    cost: NotRequired[float]
    """The fit's seconds as `Family.cost` reckons them."""
    is_cut_short: NotRequired[bool]
    """Whether it ran out of rounds or time while its loss was still falling."""
    fit_seconds: float
    """The time of each round or, if there are none, of the fit."""
    prepare_seconds: float
    predict_seconds: float
    """The time for each row, as in `score_seconds`."""
    score_seconds: float
    loss: NotRequired[str]
    """The loss that it was fitted by, unless that is the squared error."""
    limit_seconds: NotRequired[float]
    """With `predict_seconds`, how long the final model would take for the limit's rows."""


@dataclass(frozen=True)
class SplitResult:
    """What a fit on one side of a split makes of the other side."""

    output: Output
    rounds: int
    shuffled: Output | None = None
    """The output for the sample of any `Shuffles`, in each of their orders."""


@dataclass(frozen=True)
class _Block:
    """A fitted transformer of some columns, with what it makes of both sides of a split."""

    transformer: BaseEstimator
    train: Matrix
    test: Matrix | None
    seconds: float


@dataclass(frozen=True)
class FittedSteps:
    """The fitted steps of a pipeline, with the preprocessed rows that it is to predict."""

    model: BaseEstimator
    blocks: dict[str, _Block]
    X_test: Matrix
    rows: int
    seconds: float
    cost: float


def core_of(model: BaseEstimator) -> BaseEstimator:
    """Return the estimator inside a fitted pipeline's last step."""
    return model.estimator_ if isinstance(model, Calibrated | Transformed) else model


def rounds_of(model: BaseEstimator) -> int:
    return core.rounds_ if isinstance(core := core_of(model), Iterative) else 0


class TableEvaluator(MeanOverFolds):
    """The `Evaluator` of a table's job, which also makes its final fits.

    A fit takes at most `most_rows` of its rows, and stops adding rounds after its `seconds`.
    """

    def __init__(self, prepared: Prepared) -> None:
        self.prepared, self._folds = prepared, prepared.folds
        self._blocks: LRUCache[Hashable, _Block] = LRUCache(_MOST_KEPT_BYTES, _bytes_of)

    @property
    def n_steps(self) -> int:
        return len(self._folds)

    def measure(self, params: Params, step: int, must_be_quick: bool = True) -> Measurement:
        """Score one fold. A model that stops early does so by the rows that it is scored on."""
        prepared, start, split = self.prepared, time.perf_counter(), self._folds[step]
        most_rows = min(params.get(SEARCH_ROWS, math.inf), len(split[0]))
        plan, test = prepared.plan, prepared.rows.take(split[1])
        budget = plan.time_budget or plan.default_budget
        most_cost = most_fit_cost(budget, most_rows / len(prepared.rows), self.n_steps)
        seconds = _SLOWEST_PACE * most_cost if plan.time_budget else math.inf
        fit = partial(
            self.fit,
            split=split,
            most_rows=most_rows,
            seconds=seconds,
            most_cost=most_cost,
            stops_by_test=True,
        )
        with _quietly():
            fitted, limit_seconds = fit(params), None
            if must_be_quick and prepared.setup.members_seconds:
                fitted, limit_seconds = self._quick_enough(params, fitted, test, fit)
            fitted_at = time.perf_counter()
            output = prepared.task.output(fitted.model, fitted.X_test, test)
            predicted_at = time.perf_counter()
            predictions, smooth = prepared.task.fold_predictions(prepared.metric, output, test)
            decided_at = time.perf_counter()
            score = prepared.metric.score_of(prepared.metric.merit(test, predictions))
        details = FoldDetails(
            rows=fitted.rows,
            rounds=rounds_of(fitted.model),
            cost=fitted.cost,
            fit_seconds=fitted.seconds / getattr(core_of(fitted.model), "rounds_run_", 1),
            prepare_seconds=sum(block.seconds for block in fitted.blocks.values()),
            predict_seconds=(predicted_at - fitted_at) / len(test),
            score_seconds=(time.perf_counter() - decided_at) / len(test),
        )
        if isinstance(core := core_of(fitted.model), Iterative) and not core.has_stalled_:
            details["is_cut_short"] = "max_iter" not in params  # a user's own limit must hold
        if prepared.metric.loss != SQUARED:
            details["loss"] = prepared.metric.loss.name
        if limit_seconds is not None:
            details["limit_seconds"] = limit_seconds
        smooth = smooth and prepared.metric.score_of(smooth)
        return Measurement(score, time.perf_counter() - start, dict(details), smooth, output)

    def _quick_enough(
        self, params: Params, fitted: FittedSteps, test: Rows, fit: Callable[[Params], FittedSteps]
    ) -> tuple[FittedSteps, float]:
        """Time a model's predictions. One that is too slow gets fewer rounds, or else fails."""
        prepared, family = self.prepared, self.prepared.recipe.family(params)
        allowed = prepared.setup.members_seconds or math.inf
        rows = test.take(np.arange(TIMED_ROWS) % len(test))
        X, columns = rows.X, list[Matrix]()
        blocks = (block.transformer for block in fitted.blocks.values())
        encoding = cpu_seconds(lambda: columns.extend(block.transform(X) for block in blocks))
        # On all rows a model has more rounds, deeper trees, or as many more neighbours.
        growth = (len(prepared.rows) / fitted.rows) ** (1 if family.growth >= 2 else ROUNDS_GROWTH)

        def seconds(model: BaseEstimator) -> float:
            own = cpu_seconds(lambda: prepared.task.output(model, stacked(columns), rows))
            return float(encoding + growth * own) * LIMIT_ROWS / TIMED_ROWS

        needed, before = seconds(fitted.model), math.inf
        is_fixed = "rounds" in family.without_aliases(params, prepared.recipe.task)
        while needed > allowed:
            rounds = math.ceil(_FEWER_ROUNDS * rounds_of(fitted.model) * allowed / needed)
            if is_fixed or not rounds or needed > _FEWER_ROUNDS * before:  # or the cut did not help
                raise TunerError(
                    f"It takes {needed:.2g} s for {LIMIT_ROWS:,} rows, longer than the "
                    f"{allowed:.2g} s that predict_seconds leaves for it."
                )
            fitted = fit(params | {"rounds": rounds})
            needed, before = seconds(fitted.model), needed
        return fitted, needed

    def fit_on_split(
        self,
        params: Params,
        split: Split,
        most_rows: float = math.inf,
        seconds: float = math.inf,
        shuffles: Shuffles | None = None,
    ) -> SplitResult:
        """Fit on one side of a split, and predict the other."""
        with _quietly():
            fitted = self.fit(params, split, most_rows, seconds)
            further = self._shuffled_output(fitted, shuffles, split[1]) if shuffles else None
            test = self.prepared.all_rows.take(split[1])
            output = self.prepared.task.output(fitted.model, fitted.X_test, test)
        return SplitResult(output, rounds_of(fitted.model), further)

    def fit_on_all(self, params: Params, most_rows: float, seconds: float, copy: int) -> Pipeline:
        """Fit a pipeline to deliver, which numbers the classes in the order of their labels."""
        task = self.prepared.task
        swaps = isinstance(task, Classification) and task.is_swapped
        with _quietly():
            split = np.arange(len(self.prepared.rows)), np.empty(0, dtype=np.intp)
            fitted = self.fit(params, split, most_rows, seconds, copy, swaps_classes=swaps)
        if rounds := rounds_of(fitted.model):  # the clock may have allowed fewer than were asked
            name = "rounds" if core_of(fitted.model) is fitted.model else "estimator__rounds"
            fitted.model.set_params(**{name: rounds})
        blocks = [(name, block.transformer) for name, block in fitted.blocks.items()]
        prepare = FeatureUnion(blocks, verbose_feature_names_out=False)
        return ModelPipeline([("prepare", prepare), ("model", fitted.model)])

    def fit(
        self,
        params: Params,
        split: Split,
        most_rows: float,
        seconds: float,
        copy: int = 0,
        stops_by_test: bool = False,
        swaps_classes: bool = False,
        most_cost: float = math.inf,
    ) -> FittedSteps:
        """Fit the preprocessing and the estimator. Each `copy` has another seed.

        A fit that stops early adds no more rounds once it has had its `most_cost`.
        """
        began, prepared, recipe = time.monotonic(), self.prepared, self.prepared.recipe
        is_on_the_test_file = split[1].max(initial=0) >= len(prepared.rows)
        rows = prepared.all_rows if is_on_the_test_file else prepared.rows
        if swaps_classes:
            rows, recipe = replace(rows, y=1 - rows.y), recipe.reversed()
        sample = at_most(split[0], prepared.strata, most_rows, recipe.seed)
        train = rows if len(sample) == len(rows) else rows.take(sample)
        train, test = train.per_exposure, rows.take(split[1]).per_exposure
        key = hash(sample.tobytes()), hash(split[1].tobytes())
        blocks = {
            name: self._block((name, key), transformer, train, test)
            for name, transformer in recipe.blocks(params).items()
        }
        X = stacked([block.train for block in blocks.values()])
        X_test = stacked([block.test for block in blocks.values()]) if len(test) else X[:0]
        estimator, start = recipe.estimator(params, copy), time.monotonic()
        family, whole = recipe.family(params), rows.take(split[0])
        model, options = prepared.task.wrap(estimator, family, prepared.metric, whole)
        if train.weights is not None:
            options["sample_weight"] = train.weights
        own = estimator.get_params() if isinstance(estimator, Iterative) else {}
        size = Size(len(train), X.size / len(train), recipe.classes)  # a sparse X has few cells
        if isinstance(estimator, Iterative):
            affordable = most_cost / family.cost(own, size, rounds=1)
            options["affordable_rounds"] = max(affordable, _FEWEST_ROUNDS)
            options["deadline"] = max(began + seconds, start + seconds / 2)
            options["validation"] = (X_test, test.y, test.weights) if stops_by_test else None
        model.fit(X, train.y, **options)
        cost = family.cost(own, size, getattr(core_of(model), "rounds_run_", 0))
        return FittedSteps(model, blocks, X_test, len(train), time.monotonic() - start, cost)

    def _block(self, key: Hashable, transformer: BaseEstimator, train: Rows, test: Rows) -> _Block:
        if (block := self._blocks.get(key)) is None:
            start = time.perf_counter()
            columns = transformer.fit_transform(train.X, train.y)
            others = transformer.transform(test.X) if len(test) else None
            block = _Block(transformer, columns, others, time.perf_counter() - start)
            with suppress(ValueError):  # it alone is too large to keep
                self._blocks[key] = block
        return block

    def _shuffled_output(self, fitted: FittedSteps, shuffles: Shuffles, held: Indices) -> Output:
        rows = self.prepared.rows.take(shuffles.rows(held, self.prepared.strata))
        X = rows.X
        orders, outputs = list(shuffles.orders(len(X))), []
        # Text is slow to encode, and a block of it has one column, so its rows are shuffled after.
        texts = {
            name: (block.transformer.column, block.transformer.transform(X))
            for name, block in fitted.blocks.items()
            if isinstance(block.transformer, NGrams | Topics)
        }
        for some in gen_batches(len(orders), max(1, _SHUFFLED_CELLS_AT_ONCE // X.size)):
            copies = shuffled(X, orders[some])
            parts = [
                texts[name][1][rows_of(texts[name][0], orders[some])]
                if name in texts
                else block.transformer.transform(copies)
                for name, block in fitted.blocks.items()
            ]
            repeated = rows.take(np.arange(len(copies)) % len(rows))
            outputs.append(self.prepared.task.output(fitted.model, stacked(parts), repeated))
        return Output.joined(outputs)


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
