"""A search's scorers, and the routing of the extra arguments of `fit`."""

import inspect
import warnings
from collections.abc import Collection, Mapping

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import process_routing

from tuner.engine.values import Params
from tuner.study.folds import Scorer

Scoring = str | Scorer | Collection[str] | Mapping[str, str | Scorer] | None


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


def is_routing() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def route(search: BaseEstimator, scorers: list[Scorer], params: Params) -> tuple[Params, ...]:
    """Split `params` into those for the estimator's fit, for the scorer and for the splitter."""
    if is_routing():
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
