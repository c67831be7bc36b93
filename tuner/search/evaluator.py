"""Fitting and scoring an estimator on one fold, and gathering the folds in `cv_results_`."""

import copy
import inspect
import math
import numbers
import time
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse
import sklearn
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import process_routing

from tuner.engine.arrays import Indices, Split
from tuner.engine.trial import Measurement, Trial
from tuner.engine.values import Json, Params
from tuner.errors import InputError
from tuner.study.folds import Data, MeanOverFolds, size_in_bytes

Scorer = Callable[..., float | dict[str, float | str]]

_MOST_CACHED_BYTES = 256 * 2**20
"""Each worker keeps up to this many bytes of preprocessed folds."""

Scoring = str | Scorer | Collection[str] | Mapping[str, str | Scorer] | None


class UsageError(InputError):
    """A fault in how the search was set up, which no other trial would get past either."""


def check_refit(refit: object, metrics: Collection[str]) -> None:
    """Raise an error unless `refit` says how to choose among several metrics."""
    if (
        refit is not False
        and not callable(refit)
        and not (isinstance(refit, str) and refit in metrics)
    ):
        raise UsageError(
            f"For multi-metric scoring, refit must be one of {list(metrics)}, a callable or False, "
            f"not {refit!r}."
        )


@dataclass
class _FittedHead:
    """A pipeline's leading steps, fitted on one fold, with the rows that they have transformed."""

    pipeline: Pipeline
    train: Data
    test: Data = None


@dataclass
class FoldModel:
    """An estimator that has been fitted on the training rows of one fold."""

    model: BaseEstimator
    fold: int
    head: _FittedHead | None = None


@dataclass
class SearchEvaluator(MeanOverFolds):
    """The `Evaluator` whose steps are the folds of a scikit-learn estimator."""

    estimator: BaseEstimator
    X: Data
    y: Data
    splits: list[Split]
    scorer: Scorer
    fit_params: Params = field(default_factory=dict)
    score_params: Params = field(default_factory=dict)
    fixed_steps: int = 0
    """How many leading steps of a pipeline no parameter touches. They are fitted once a fold."""
    scores_output_only: bool = True
    """Whether the scorer looks at nothing but predictions, so that it may skip those steps too."""
    refit: bool | str = True
    """The search's `refit`, with False in place of a callable, which workers do not need."""
    return_train_score: bool = False
    # Workers are other processes, so the caller's settings have to travel too.
    config: Json = field(default_factory=sklearn.get_config)
    warning_filters: list[object] = field(default_factory=lambda: list(warnings.filters))
    _cached_heads: dict[int, _FittedHead] = field(default_factory=dict)
    _cached_bytes: float = 0

    def configured(self, params: Params) -> BaseEstimator:
        """Return a clone with these parameters, which are cloned too as they may be estimators."""
        return clone(self.estimator).set_params(**clone(dict(params), safe=False))

    @property
    def n_steps(self) -> int:
        return len(self.splits)

    def measure(self, params: Params, step: int) -> Measurement:
        with self.callers_settings():
            start = time.perf_counter()
            fitted = self.fit(params, step)
            fit_time = time.perf_counter() - start
            scores = self.score(fitted)
            details: Json = {
                "fit_time": fit_time,
                "score_time": time.perf_counter() - start - fit_time,
            }
            guiding: object = scores
            if isinstance(scores, dict):
                check_refit(self.refit, scores)
                guiding = scores[str(self.refit or next(iter(scores)))]
                if isinstance(guiding, _Traceback):
                    raise ValueError(f"Scoring failed. {guiding.strip().splitlines()[-1]}")
                details["test"] = _numbers(scores)
            if self.return_train_score:
                details["train"] = _numbers(self.score(fitted, on_training_rows=True))
            return Measurement(_number(guiding), time.perf_counter() - start, details)

    def fit(self, params: Params, fold: int) -> FoldModel:
        model, train = self.configured(params), self.splits[fold][0]
        if not self.fixed_steps:
            fit_params = self._take(self.fit_params, train)
            model.fit(self._rows(model, train, train), *self._labels(train), **fit_params)
            return FoldModel(model, fold)
        head = self._fitted_head(model, fold, train)
        tail = model[self.fixed_steps :]
        tail.fit(copy.deepcopy(head.train), *self._labels(train))  # it may work in place
        model.steps = [*head.pipeline.steps, *tail.steps]
        return FoldModel(model, fold, head)

    def score(
        self, fitted: FoldModel, *, on_training_rows: bool = False
    ) -> float | dict[str, float | str]:
        model, head, (train, test) = fitted.model, fitted.head, self.splits[fitted.fold]
        rows = train if on_training_rows else test
        if head and self.scores_output_only and not on_training_rows:
            if head.test is None:
                head.test = _transform(head.pipeline, self._rows(model, test, train))
            model, X = model[self.fixed_steps :], copy.deepcopy(head.test)
        else:
            X = self._rows(model, rows, train)
        return self.scorer(model, X, *self._labels(rows), **self._take(self.score_params, rows))

    @contextmanager
    def callers_settings(self) -> Iterator[None]:
        """Apply the scikit-learn configuration and the warning filters of the calling process."""
        with sklearn.config_context(**self.config), warnings.catch_warnings():
            warnings.filters[:] = self.warning_filters  # type: ignore[index]
            yield

    def _fitted_head(self, model: Pipeline, fold: int, train: Indices) -> _FittedHead:
        if fold in self._cached_heads:
            return self._cached_heads[fold]
        pipeline = model[: self.fixed_steps]
        X = pipeline.fit_transform(self._rows(model, train, train), *self._labels(train))
        head, size = _FittedHead(pipeline, X), size_in_bytes(X)
        if self._cached_bytes + size <= _MOST_CACHED_BYTES:
            self._cached_heads[fold] = head
            self._cached_bytes += size
        return head

    def _rows(self, model: BaseEstimator, rows: Indices, train: Indices) -> Data:
        if not get_tags(model).input_tags.pairwise:
            return _safe_indexing(self.X, rows)
        if not hasattr(self.X, "shape") or self.X.shape[0] != self.X.shape[-1]:
            raise ValueError("A precomputed kernel or distance matrix must be a square array.")
        return _safe_indexing(_safe_indexing(self.X, rows), train, axis=1)

    def _take(self, params: Params, rows: Indices) -> Params:
        """Select these rows of each parameter that has one entry for each row, as weights do."""
        return {
            name: _safe_indexing(indexable(value)[0], rows)
            if _length(value) == _length(self.X)
            else value
            for name, value in params.items()
        }

    def _labels(self, rows: Indices) -> tuple[Data, ...]:
        return () if self.y is None else (_safe_indexing(self.y, rows),)


_Traceback = str
"""What scikit-learn gives in place of the score of one of several metrics that raised."""


def _numbers(scores: object) -> float | dict[str, float]:
    if not isinstance(scores, dict):
        return _number(scores)
    failed = {name for name, score in scores.items() if isinstance(score, _Traceback)}
    for name in failed:
        warnings.warn(f"Scoring failed for {name}, which is NaN here. {scores[name]}", stacklevel=1)
    return {name: math.nan if name in failed else _number(scores[name]) for name in scores}


def _number(score: Data) -> float:
    if getattr(score, "size", None) == 1:
        score = score.item()
    if not isinstance(score, numbers.Real):
        raise UsageError(f"scoring must return a number, got {score!r}.")
    return float(score)


def _length(value: Data) -> int | None:
    if isinstance(value, str | bytes | Mapping) and not scipy.sparse.issparse(value):
        return None
    if shape := getattr(value, "shape", None):
        return int(shape[0])
    if hasattr(value, "__array__"):
        return next(iter(np.asarray(value).shape), None)
    return len(value) if isinstance(value, list | tuple | range) else None


def _transform(head: Pipeline, X: Data) -> Data:
    # Step by step, because a pipeline that ends in a stateless step does not count as fitted.
    for _, step in head.steps:
        if step is not None and not isinstance(step, str):  # "passthrough"
            X = step.transform(X)
    return X


def named_scorers(estimator: BaseEstimator, scoring: Scoring) -> dict[str, Scorer] | None:
    """Return each metric's scorer if `scoring` is a list or a dict, and otherwise None."""
    if not isinstance(scoring, list | tuple | set | Mapping):
        return None
    check_scoring(estimator, scoring)  # for its errors
    names = sorted(scoring) if isinstance(scoring, set) else scoring
    given = scoring if isinstance(scoring, Mapping) else {name: name for name in names}
    return {name: check_scoring(estimator, metric) for name, metric in given.items()}


def is_built_in(scoring: Scoring) -> bool:
    """Return whether every metric is one of scikit-learn's by name, or the estimator's own."""
    if isinstance(scoring, list | tuple | set | Mapping):
        return all(map(is_built_in, scoring.values() if isinstance(scoring, Mapping) else scoring))
    return scoring is None or isinstance(scoring, str)


def route(search: BaseEstimator, scorers: list[Scorer], params: Params) -> tuple[Params, ...]:
    """Split `params` into those for the estimator's fit, for the scorer and for the splitter."""
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        return dict(routed.estimator.fit), dict(routed.scorer.score), dict(routed.splitter.split)
    for_fit = {name: value for name, value in params.items() if name != "groups"}
    for_score = {}
    if params.get("sample_weight") is not None:
        for scorer in scorers:
            if _takes_weights(scorer):
                for_score["sample_weight"] = params["sample_weight"]
            else:
                message = f"The scoring {scorer} does not support sample_weight, so it ignores it."
                warnings.warn(message, stacklevel=3)
    return for_fit, for_score, {"groups": params.get("groups")}


def _takes_weights(scorer: Scorer) -> bool:
    # scikit-learn's own scorers accept any keyword, and only they know what their metric takes.
    if hasattr(scorer, "_accept_sample_weight"):
        return bool(scorer._accept_sample_weight())
    # Before scikit-learn 1.7 they do not tell, so ask what they wrap.
    wrapped = getattr(getattr(scorer, "_estimator", None), "score", scorer)
    return "sample_weight" in inspect.signature(getattr(scorer, "_score_func", wrapped)).parameters


def fold_details(trial: Trial) -> list[Json]:
    """Return the times and further scores that were recorded for each of a trial's folds."""
    return list((trial.details or {}).get("folds", []))


def cv_results(trials: list[Trial], n_splits: int, error_score: float) -> Json:
    """Return `cv_results_` for these trials, at least one of which must be complete."""
    status = np.array([trial.status for trial in trials], dtype=object)
    example = fold_details(next(trial for trial in trials if trial.status == "complete"))[0]
    results: Json = {}
    for name in ("fit_time", "score_time"):
        times = [[fold[name] for fold in fold_details(trial)] or [0.0] for trial in trials]
        results[f"mean_{name}"] = np.array([np.mean(row) for row in times])
        results[f"std_{name}"] = np.array([np.std(row) for row in times])
    for name in dict.fromkeys(name for trial in trials for name in trial.params):
        results[f"param_{name}"] = _param_column(trials, name)
    results["params"] = [dict(trial.params) for trial in trials]

    for metric in example.get("test", [None]):
        for side in ("test", "train") if "train" in example else ("test",):
            table = np.full((len(trials), n_splits), np.nan)
            table[status == "failed"] = error_score
            for row, trial in zip(table, trials, strict=True):
                row[trial.folds] = _scores(trial, side, metric)
            key = f"{side}_{metric or 'score'}"
            results |= {f"split{fold}_{key}": table[:, fold] for fold in range(n_splits)}
            means = results[f"mean_{key}"] = np.array([np.mean(row) for row in table])
            with np.errstate(invalid="ignore"):  # an infinite error_score
                results[f"std_{key}"] = table.std(axis=1)
            if side == "test":
                standing = np.where((status == "complete") & ~np.isnan(means), -means, np.inf)
                results[f"rank_{key}"] = rankdata(standing, method="min").astype(np.int32)
    return results | {"status": status, "pruned": status == "pruned"}


def _scores(trial: Trial, side: str, metric: str | None) -> list[float]:
    if side == "test" and metric is None:
        return trial.fold_scores
    scores = [fold[side] for fold in fold_details(trial)]
    # A stored NaN comes back as the text "nan".
    return [float(score if metric is None else score[metric]) for score in scores]


def _param_column(trials: list[Trial], name: str) -> np.ma.MaskedArray:
    """Return a parameter's values, masked where it is inactive and numeric if all are."""
    values = {row: trial.params[name] for row, trial in enumerate(trials) if name in trial.params}
    dtype = np.dtype(object)
    with suppress(ValueError):
        together = np.array(list(values.values()))
        if together.ndim == 1 and together.dtype.kind != "U":
            dtype = together.dtype
    column = np.ma.MaskedArray(np.empty(len(trials), dtype), mask=np.ones(len(trials), bool))
    for row, value in values.items():
        column[row] = value
    return column
