"""The evaluator of `PSOSearchCV`, which records every metric and the times of each fold."""

import math
import numbers
import time
import warnings
from collections.abc import Collection
from dataclasses import dataclass

from tuner.engine.trial import Measurement
from tuner.engine.values import Json, Params
from tuner.errors import InputError
from tuner.study.folds import CrossValidation, Data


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
class SearchEvaluator(CrossValidation):
    """A cross-validation whose measurements hold the details that `cv_results_` needs."""

    refit: bool | str = True
    """The search's `refit`, with False in place of a callable, which workers do not need."""
    return_train_score: bool = False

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
