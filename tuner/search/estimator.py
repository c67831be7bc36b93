"""The class `PSOSearchCV`: its arguments, `fit` and `score`."""

import numbers
import os
import time
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Self, cast

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import Tags, check_random_state, indexable
from sklearn.utils.metaestimators import available_if

from tuner.engine import checks
from tuner.engine.arrays import Split
from tuner.engine.plan import WINDOW, Plan
from tuner.engine.settings import SwarmLike
from tuner.engine.space import SpaceLike
from tuner.engine.values import Params
from tuner.errors import InputError
from tuner.search.distributions import check_names, count_fixed_steps, space_of
from tuner.search.evaluator import (
    Scorer,
    Scoring,
    SearchEvaluator,
    check_refit,
    cv_results,
    fold_details,
    is_built_in,
    named_scorers,
    route,
)
from tuner.search.running import run_search
from tuner.study.folds import Data
from tuner.study.planning import make_plan, warn_if_unstable
from tuner.study.study import Study, study_of


class PSOSearchCV(BaseSearchCV):
    """Search parameters with a guided particle swarm, in place of RandomizedSearchCV.

    `estimator`, `scoring`, `refit`, `cv`, `random_state` and `return_train_score` mean what they
    mean there. So do `predict`, `predict_proba`, `predict_log_proba`, `decision_function`,
    `score_samples`, `transform` and `inverse_transform`, which call the best estimator.

    Parameters
    ----------
    param_distributions : dict, or list of dicts
        For each parameter a list, a SciPy distribution, a `Float`, `Int` or `Categorical`, or the
        JSON form of one. A list of numbers in order is searched as ordered.
    n_iter : int or None, default 50
        The number of trials, pruned and failed ones included. None needs a `time_budget`.
    n_jobs : int, optional
        Worker processes, each with one thread; -1 for one on each core. With None or 1, fits run in
        this process unless there is a `trial_timeout`.
    verbose : int, default 0
        Above zero, show a progress bar.
    pre_dispatch : ignored
        A fit is only ever sent to an idle worker.
    error_score : "raise" or float, default NaN
        What a failed trial shows for its missing folds. It never wins, whatever the value.
    racing : bool, default True
        Stop a trial once its first folds show that it will not beat the best. It is off with a
        callable `refit`, which may need every score.
    time_budget : float, optional
        Seconds for the search, not counting the refit. One trial is always finished.
    trial_timeout : float, optional
        Seconds that one fit may take before it is stopped and its trial fails.
    swarm : SwarmSettings, optional
        How the swarm moves.
    warm_start : list of dicts, optional
        Parameter sets to try first.
    learn_from : list, optional
        Up to 50 earlier searches to learn from: fitted searches, `Study` objects, or names and ids
        of jobs in `db`. `study_.learned_from` says how far each was trusted.
    window : int, default 4
        How many trials are open at once. Raise it to keep more than about 16 workers busy.
    db : path or SQLAlchemy URL, optional
        Store the run there. An unfinished run of the very same search is resumed.
    name : str, optional
        The stored run's name.
    cluster : str, optional
        The address of a Dask scheduler, whose workers then run the fits.

    Attributes
    ----------
    cv_results_ : dict of arrays
        As in RandomizedSearchCV, in trial order, with `status` and `pruned` added. A pruned trial
        has NaN as its mean and in the folds that it did not run.
    study_ : Study
        The history: `study_.trials`, `study_.stop_reason`, `study_.diagnose()`.
    best_params_, best_score_, best_index_, best_estimator_, n_splits_, scorer_, refit_time_
        As in RandomizedSearchCV.
    multimetric_, classes_, n_features_in_, feature_names_in_
        As in RandomizedSearchCV.

    Examples
    --------
    >>> from scipy.stats import loguniform
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.svm import SVC
    >>> from tuner import PSOSearchCV
    >>> search = PSOSearchCV(SVC(), {"C": loguniform(0.01, 100)}, n_iter=10, random_state=0)
    >>> bool(search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95)
    True
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        param_distributions: SpaceLike,
        *,
        n_iter: int | None = 50,
        scoring: Scoring = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[Params], int] = True,
        cv: int | BaseCrossValidator | Iterable[Split] | None = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        racing: bool = True,
        time_budget: float | None = None,
        trial_timeout: float | None = None,
        swarm: SwarmLike = None,
        warm_start: Sequence[Params] | None = None,
        learn_from: "Sequence[PSOSearchCV | Study | str | int] | None" = None,
        window: int = WINDOW,
        db: str | os.PathLike[str] | None = None,
        name: str | None = None,
        cluster: str | None = None,
    ) -> None:
        self.estimator = estimator
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.refit = refit
        self.cv = cv
        self.verbose = verbose
        self.pre_dispatch = pre_dispatch
        self.random_state = random_state
        self.error_score = error_score
        self.return_train_score = return_train_score
        self.racing = racing
        self.time_budget = time_budget
        self.trial_timeout = trial_timeout
        self.swarm = swarm
        self.warm_start = warm_start
        self.learn_from = learn_from
        self.window = window
        self.db = db
        self.name = name
        self.cluster = cluster

    def fit(self, X: Data, y: Data = None, **params: object) -> Self:
        """Search, then fit the best parameters on all of `X`.

        `params` go to the estimator's `fit`, `groups` to the splitter and `sample_weight` to the
        scorer as well; with metadata routing, each goes to whoever asked for it. Ctrl-C ends the
        search early and keeps the best so far.
        """
        self._check_arguments()
        plan = self._plan()
        named, scorer = self._scorers()
        X, y = indexable(X, y)
        for_fit, for_score, for_split = route(self, list((named or {"": scorer}).values()), params)
        evaluator = SearchEvaluator(
            clone(self.estimator),
            X,
            y,
            self._splits(X, y, for_split),
            scorer,
            for_fit,
            for_score,
            fixed_steps=0 if for_fit else count_fixed_steps(self.estimator, plan.space),
            scores_output_only=is_built_in(self.scoring),
            refit=False if callable(self.refit) else self.refit,
            return_train_score=self.return_train_score,
        )
        with run_search(self, plan, evaluator) as study:
            for attribute in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
                delattr(self, attribute)
            assert study.best
            filler = np.nan if isinstance(self.error_score, str) else self.error_score
            self.cv_results_ = cv_results(study.trials, len(evaluator.splits), filler)
            self.study_ = study_of(study)
            self.n_splits_ = len(evaluator.splits)
            self.scorer_ = named or scorer
            self.multimetric_ = "test" in fold_details(study.best)[0]
            if self.refit or not self.multimetric_:
                self._set_best(study.best.number)
            if self.refit:
                self._refit(evaluator)
        return self

    def score(self, X: Data, y: Data = None, **params: object) -> float:
        """Return the best estimator's score, by the metric that chose it."""
        if callable(self.refit) and getattr(self, "multimetric_", False):
            raise InputError("With several metrics and a callable refit, use one of `scorer_`.")
        return cast(float, super().score(X, y, **params))

    def __sklearn_clone__(self) -> Self:
        """Clone all but the earlier searches, which a clone would leave without their trials."""
        bare = copy(self)
        bare.learn_from = None
        cloned: Self = super(PSOSearchCV, bare).__sklearn_clone__()
        cloned.learn_from = self.learn_from
        return cloned

    def __setstate__(self, state: Params) -> None:
        super().__setstate__({"learn_from": None} | state)  # an earlier release's search lacks it

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), array_api_support=False)

    @available_if(lambda search: False)
    def set_callbacks(self, *callbacks: object) -> None:
        pass  # This hides a method of the base class, whose own `fit` alone would call them.

    def _check_arguments(self) -> None:
        if not hasattr(self.estimator, "fit") or isinstance(self.estimator, type):
            raise InputError(f"estimator must be an instance with a fit method: {self.estimator!r}")
        if self.n_iter is not None or self.time_budget is None:
            checks.whole("n_iter", self.n_iter, least=1)
        if self.n_jobs is not None and checks.whole("n_jobs", self.n_jobs) == 0:
            raise InputError("n_jobs must not be 0.")
        if self.error_score != "raise" and not isinstance(self.error_score, numbers.Real):
            raise InputError(f"error_score must be 'raise' or a number, not {self.error_score!r}.")
        if not (isinstance(self.refit, str) or callable(self.refit)):
            checks.flag("refit", self.refit)
        if self.trial_timeout is not None:
            checks.positive("trial_timeout", self.trial_timeout)
        checks.flag("racing", self.racing)
        checks.flag("return_train_score", self.return_train_score)

    def _plan(self) -> Plan:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        space = space_of(self.param_distributions, int(seed))
        check_names(self.estimator, space)
        plan = make_plan(
            space,
            seed=int(seed),
            swarm=self.swarm,
            n_trials=self.n_iter,
            time_budget=self.time_budget,
            window=checks.whole("window", self.window, least=1),
            warm_start=self.warm_start or (),
        )
        warn_if_unstable(plan, stacklevel=3)
        return plan

    def _scorers(self) -> tuple[dict[str, Scorer] | None, Scorer]:
        """Return the scorers by name if there are several, and one that gives all scores."""
        named = named_scorers(self.estimator, self.scoring)
        if named:
            check_refit(self.refit, named)
        raises = self.error_score == "raise"
        return named, check_scoring(self.estimator, named or self.scoring, raise_exc=raises)

    def _splits(self, X: Data, y: Data, for_split: Params) -> list[Split]:
        cv = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        # Drawn once, so that all trials share their folds even if the splitter shuffles anew.
        splits = [
            (np.asarray(train), np.asarray(test)) for train, test in cv.split(X, y, **for_split)
        ]
        if not splits:
            raise InputError("No fits were performed, because cv gave no splits.")
        return splits

    def _set_best(self, best: int) -> None:
        if callable(self.refit):
            best = self.refit(self.cv_results_)
            if not isinstance(best, numbers.Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(best) < len(self.cv_results_["params"]):
                raise IndexError("best_index_ index out of range")
        else:
            metric = self.refit if self.multimetric_ else "score"
            self.best_score_ = self.cv_results_[f"mean_test_{metric}"][best]
        self.best_index_, self.best_params_ = best, self.cv_results_["params"][best]

    def _refit(self, evaluator: SearchEvaluator) -> None:
        model, start = evaluator.configured(self.best_params_), time.perf_counter()
        model.fit(
            evaluator.X, *([] if evaluator.y is None else [evaluator.y]), **evaluator.fit_params
        )
        self.best_estimator_, self.refit_time_ = model, time.perf_counter() - start
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_
