"""The methods that a search passes on to its `best_estimator_`."""

from collections.abc import Callable
from copy import deepcopy

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from tuner.engine.values import Params
from tuner.study.folds import Data


def _best_has(name: str) -> Callable[["BestEstimatorMixin"], bool]:
    def check(search: "BestEstimatorMixin") -> bool:
        search._require_refit(name)
        getattr(getattr(search, "best_estimator_", search.estimator), name)
        return True

    return check


class BestEstimatorMixin(MetaEstimatorMixin, BaseEstimator):
    """A meta-estimator that predicts and transforms with its `best_estimator_`."""

    estimator: BaseEstimator
    refit: bool | str | Callable[[Params], int]
    best_estimator_: BaseEstimator

    @available_if(_best_has("predict"))
    def predict(self, X: Data) -> Data:
        """Call `predict` of the best estimator."""
        return self._best().predict(X)

    @available_if(_best_has("predict_proba"))
    def predict_proba(self, X: Data) -> Data:
        """Call `predict_proba` of the best estimator."""
        return self._best().predict_proba(X)

    @available_if(_best_has("predict_log_proba"))
    def predict_log_proba(self, X: Data) -> Data:
        """Call `predict_log_proba` of the best estimator."""
        return self._best().predict_log_proba(X)

    @available_if(_best_has("decision_function"))
    def decision_function(self, X: Data) -> Data:
        """Call `decision_function` of the best estimator."""
        return self._best().decision_function(X)

    @available_if(_best_has("score_samples"))
    def score_samples(self, X: Data) -> Data:
        """Call `score_samples` of the best estimator."""
        return self._best().score_samples(X)

    @available_if(_best_has("transform"))
    def transform(self, X: Data) -> Data:
        """Call `transform` of the best estimator."""
        return self._best().transform(X)

    @available_if(_best_has("inverse_transform"))
    def inverse_transform(self, X: Data) -> Data:
        """Call `inverse_transform` of the best estimator."""
        return self._best().inverse_transform(X)

    @property
    def classes_(self) -> Data:
        self._require_refit("classes_")
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return int(self._best().n_features_in_)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type = inner.estimator_type
        tags.classifier_tags = deepcopy(inner.classifier_tags)
        tags.regressor_tags = deepcopy(inner.regressor_tags)
        tags.input_tags.pairwise = inner.input_tags.pairwise
        tags.input_tags.sparse = inner.input_tags.sparse
        return tags

    def _best(self) -> BaseEstimator:
        check_is_fitted(self)
        return self.best_estimator_

    def _require_refit(self, name: str) -> None:
        if not self.refit:
            raise AttributeError(
                f"This search has `refit=False`, and {name} is available only after refitting. "
                "Fit an estimator yourself with `best_params_`."
            )
