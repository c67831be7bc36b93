import numpy as np
import pytest
from lightgbm import LGBMClassifier
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC

from tests.support import drive
from tuner import Categorical, Float, InputError, Int
from tuner.search.distributions import check_names, space_of
from tuner.study.planning import make_plan
from tuner.study.state import StudyState
from tuner.study.study import study_of


def dimension(given):
    return space_of({"x": given}, 0).axes[0].dimension


def values(given, n_trials=25):
    study = study_of(StudyState(make_plan(space_of(given, 0), seed=0, n_trials=n_trials)))
    return [t.params for t in drive(study, lambda **p: np.sum(p["x"])).trials]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([1, 10, 100], Categorical([1, 10, 100], ordered=True)),
        (np.array([0.3, 0.2, 0.1]), Categorical([0.1, 0.2, 0.3], ordered=True)),
        ([None, 3, 5], Categorical([3, 5, None], ordered=True)),
        ([7, 1, 3], Categorical([7, 1, 3])),
        ([False, True], Categorical([False, True])),
        (("a", "b", "a"), Categorical(["a", "b"])),
        (range(10**9, 0, -5), Int(5, 10**9, step=5)),
        (stats.randint(1, 6), Int(1, 5)),
        (stats.uniform(2, 3), Float(2, 5)),
        (stats.loguniform(0.01, 10), Float(0.01, 10, log=True)),
        ({"type": "int", "low": 1, "high": 2}, Int(1, 2)),
    ],
)
def test_each_form_becomes_the_dimension_that_it_means(given, expected):
    assert dimension(given) == expected


@pytest.mark.parametrize(
    "frozen",
    [
        stats.uniform(0, 1),
        stats.norm(5, 2),
        stats.expon(scale=3),
        stats.beta(2, 5),
        stats.loguniform(1, 9, loc=5),
    ],
)
def test_a_continuous_distribution_keeps_its_median_and_its_open_ends(frozen):
    low, high = frozen.support()
    searched = dimension(frozen)
    assert low < searched.value(0) < searched.value(1) < high
    assert searched.value(0.5) == pytest.approx(frozen.median())


def test_a_discrete_distribution_gives_each_whole_number_once():
    tried = [params["x"] for params in values({"x": stats.binom(4, 0.5)})]
    assert repr(sorted(tried)) == "[0, 1, 2, 3, 4]"
    assert min(params["x"] for params in values({"x": stats.poisson(3)})) == 0


def test_whatever_can_draw_is_searched_through_its_draws():
    class Pairs:
        def rvs(self, random_state):
            return tuple(random_state.randint(2, size=2))

    assert sorted(params["x"] for params in values({"x": Pairs()})) == [
        (0, 0),
        (0, 1),
        (1, 0),
        (1, 1),
    ]


def test_overlapping_dicts_repeat_nothing():
    assert sorted(params["x"] for params in values([{"x": [1, 2]}, {"x": [2, 3]}])) == [1, 2, 3]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": "abc"}, "'x': Expected a list or a distribution, not 'abc'"),
        ({"x": 3}, "'x': Expected a list or a distribution, not 3"),
        ({"x": []}, "'x': choices is empty"),
        ({"x": stats.uniform(0, -1)}, "'x': The distribution's parameters are not valid"),
        ([3], "must be a dict or a list of dicts"),
        ("x", "must be a dict or a list of dicts"),
        ([], "A space maps parameter names to dimensions"),
    ],
)
def test_what_cannot_be_searched_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        space_of(given, 0)


def test_names_may_belong_to_a_choice_or_pass_through_to_a_library():
    pipeline = Pipeline([("model", LogisticRegression())])
    check_names(pipeline, space_of({"model": [SVC()], "model__gamma": [1]}, 0))
    check_names(pipeline, space_of({"model": [LGBMClassifier()], "model__max_bin": [9]}, 0))
    for estimator, name, meant in [
        (pipeline, "model__tolerance", "model__tol"),
        (pipeline, "modle__C", "model__C"),
        (LGBMClassifier(), "learning_rat", "learning_rate"),
    ]:
        with pytest.raises(InputError, match=f"Did you mean '{meant}'"):
            check_names(estimator, space_of({name: [1]}, 0))
