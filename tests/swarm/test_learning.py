"""Learning from earlier studies: what is taken from them, and what it does to a search."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import drive
from tuner import Categorical, Float, InputError, Int, Study
from tuner.engine.space import INACTIVE
from tuner.swarm.guide import gaussian_process as gp
from tuner.swarm.learning.models import EarlierModels
from tuner.swarm.learning.taking import GONE, MOST_KEPT_IN_ALL

SPACE = {
    "x": Float(0, 1),
    "y": Float(0, 1),
    "rate": Float(1e-4, 1, log=True),
    "kind": Categorical(["a", "b", "c"]),
}


def hill(shift=0.0):
    def score(x=0.85, y=0.2, rate=0.1, kind="c", **_):
        gaps = x - 0.85 - shift, y - 0.2 + shift, math.log10(rate / 0.1) / 4
        return -sum(gap**2 for gap in gaps) - 0.1 * (kind != "c")

    return score


def searched(objective, n_trials, space=SPACE, seed=0, **options):
    return drive(Study(space, n_trials=n_trials, seed=seed, **options), objective)


def told(space, *results, **options):
    study = Study(space, seed=0, **options)
    for params, score in results:
        study.add(params, score)
    return study


def settings_of(study):
    return [trial.params for trial in study.trials]


@pytest.fixture(scope="module")
def alike():
    return [searched(hill(shift), 25, seed=seed) for seed, shift in enumerate([-0.06, 0.03, 0.07])]


@pytest.fixture(scope="module")
def misleading():
    return searched(hill(), 25, direction="minimize")


def mean_best(n_trials, **options):
    return np.mean([searched(hill(), n_trials, seed=s, **options).best.score for s in range(4)])


def test_five_trials_with_earlier_studies_beat_fifteen_without(alike):
    assert mean_best(5, learn_from=alike) > mean_best(15)


def test_a_misleading_study_loses_its_trust_and_the_search_recovers(alike, misleading):
    study = searched(hill(), 15, learn_from=[alike[0], misleading])
    good, bad = study.learned_from
    assert (good.name, good.id, good.trials) == ("learn_from[0]", None, 25)
    assert good.trust > 0.5
    assert bad.trust < 0.2
    assert mean_best(35, learn_from=[misleading]) > mean_best(20)


def test_open_trials_start_apart_and_trust_waits_for_two_scores(alike):
    study = Study(SPACE, seed=0, learn_from=alike[:1])
    asked = [study.ask() for _ in range(12)]
    starts = np.array([study.plan.space.point(trial.position) for trial in asked[:4]])
    assert asked[0].params == pytest.approx(alike[0].best.params)
    assert min(np.linalg.norm(a - b) for i, a in enumerate(starts) for b in starts[:i]) >= 0.2
    study.tell(asked[0], 1)
    assert study.learned_from[0].trust is None


def test_the_scale_and_the_direction_of_earlier_scores_do_not_matter(alike):
    results = [(trial.params, trial.score) for trial in alike[0].trials]
    turned = told(SPACE, *((params, -1024 * s) for params, s in results), direction="minimize")
    one, other = (searched(hill(), 6, learn_from=[each]) for each in (alike[0], turned))
    assert settings_of(one) == settings_of(other)


def test_a_pickled_study_goes_on_as_the_unbroken_one(alike):
    study = searched(hill(), 5, learn_from=alike)
    copy = pickle.loads(pickle.dumps(study))
    copy.extend(9)
    assert settings_of(drive(copy, hill())) == settings_of(searched(hill(), 14, learn_from=alike))


def test_a_warm_start_comes_first_and_constraints_hold(alike):
    first = {"x": 0.1, "y": 0.1, "rate": 0.5, "kind": "a"}
    options = {"warm_start": [first], "penalty": lambda params: params["x"] - 0.8}
    study = searched(hill(), 6, learn_from=alike, **options)
    assert study.trials[0].params == first
    assert not any(trial.violation for trial in study.trials)
    assert study.trials[1].score > -0.05
    assert searched(hill(), 4, learn_from=alike, penalty=lambda _: 1).stop_reason == "infeasible"


def test_a_swarm_without_the_guide_takes_the_starts_alone(alike):
    study = searched(hill(), 25, learn_from=alike, swarm={"guide": False})
    assert study.trials[0].score > -0.02
    assert [each.trust for each in study.learned_from] == [None] * 3


def test_pruned_trials_count_on_both_sides():
    def train(**params):
        for epoch in range(1, 21):
            yield hill()(**params) - 0.1 / epoch

    earlier = Study(SPACE, n_trials=25, max_steps=20, seed=0)
    earlier.optimize(train, progress=False)
    study = Study(SPACE, n_trials=10, max_steps=20, seed=0, learn_from=[earlier])
    study.optimize(train, progress=False)
    [kept], pruned = study.plan.earlier, [t for t in earlier.trials if t.status == "pruned"]
    assert np.count_nonzero(kept.uncertainty) == len(pruned) > 5
    assert "pruned" in {trial.status for trial in study.trials}
    assert study.best.score > -0.02
    assert study.learned_from[0].trust > 0.4


@pytest.mark.parametrize(
    ("dimension", "old", "value", "unit", "is_outside"),
    [
        (Float(0, 10), Float(0, 100), 2.5, 0.25, False),
        (Float(0, 10), Float(0, 100), 12, 1, True),
        (Float(0.01, 1, log=True), Float(0, 1), 0, 0, False),
        (Int(0, 100, step=50), Int(0, 100), 40, 0.4, False),
        (Categorical([1, 10], ordered=True), Int(0, 100), 8, 0.75, False),
        (Categorical(["b", "a"]), Categorical(["a", "c"]), "a", 0.75, False),
        (Categorical(["b", "a"]), Categorical(["a", "c"]), "c", GONE, False),
        (Categorical([min, max]), Categorical(["max"]), "max", 0.75, False),
        (Float(0, 1), Categorical(["auto"]), "auto", INACTIVE, False),
    ],
)
def test_an_earlier_value_is_placed_in_the_new_range(dimension, old, value, unit, is_outside):
    earlier = told({"gone": Int(0, 1), "p": old}, ({"gone": 1, "p": value}, 1))
    [kept] = Study({"p": dimension, "new": Float(0, 1)}, learn_from=[earlier]).plan.earlier
    assert kept.points == [pytest.approx([unit, INACTIVE])]
    assert (kept.uncertainty[0] > 0) == is_outside


def test_a_changed_space_still_starts_well(alike):
    changed = {"kind": Categorical(["d", "c"]), "x": Float(0.5, 2), "y": Float(-1, 1)}
    first = Study([{"other": Int(1, 5)}, changed | {"new": Int(1, 9)}], learn_from=alike, seed=0)
    params = first.ask().params
    assert params["new"] == 5
    assert hill()(**params) > -0.03


DIMENSIONS = st.sampled_from(
    [
        Float(0, 1),
        Float(1e-3, 1e3, log=True),
        Float(2, 2),
        Int(-5, 5),
        Categorical([None, "a", 3]),
        Categorical([1, 2, "many"], ordered=True),
    ]
)
SPACES = st.fixed_dictionaries({"a": DIMENSIONS}, optional={"b": DIMENSIONS, "c": DIMENSIONS})
SCORES = st.lists(st.sampled_from([0, 1, -1e300, 1e300, math.nan]), max_size=4)


@settings(max_examples=25)
@given(SPACES, SPACES | st.lists(SPACES, min_size=1, max_size=2), SCORES)
def test_any_space_learns_from_any_other_with_a_common_name(old, new, scores):
    def scored(study):
        for score in [1, *scores]:
            if trial := study.ask():
                study.tell(trial, score)
        return study

    study = scored(Study(new, seed=0, learn_from=[scored(Study(old, seed=0))]))
    assert study.trials_done == 1 + len(scores) or study.stop_reason == "exhausted"
    assert all(0 <= unit <= 1 for trial in study.trials for unit in trial.position)
    assert 0 <= (study.learned_from[0].trust or 0) <= 1


def test_what_is_kept_is_bounded_and_has_the_best_and_the_poor():
    long = searched(hill(), 400, swarm={"guide": False})
    kept = Study(SPACE, learn_from=[long] * 10).plan.earlier
    assert sum(len(each.points) for each in kept) == MOST_KEPT_IN_ALL
    assert kept[0].points[0] == pytest.approx(long.plan.space.point(long.best.position))
    scores = [hill()(**long.plan.space.params(point)) for point in kept[0].points]
    assert min(scores) < np.quantile([trial.score for trial in long.trials], 0.05)


def test_the_stacked_models_predict_as_each_posterior_without_its_rough_part(alike, rng):
    plan = Study(SPACE, learn_from=alike).plan
    points, is_ordered = plan.space.points(rng.random((20, 4))), plan.space.is_ordered
    at = gp.KernelInputs(points, is_ordered)
    predictions = EarlierModels(plan.earlier, is_ordered)(at)
    for column, study in zip(predictions.T, plan.earlier, strict=True):
        sample = gp.TrainingSet(*map(np.array, (study.points, study.merits, study.uncertainty)))
        kernel, known = (
            gp.fit_kernel(sample, is_ordered),
            gp.KernelInputs(sample.points, is_ordered),
        )
        covariance = gp.Kernel(**vars(kernel) | {"rough": 1e-300}).local_covariance(at, known)
        covariance += kernel.trend * gp.trend_covariance(at, known)
        alpha = gp.Posterior(kernel, sample, points[:0], is_ordered).alpha
        assert column == pytest.approx(at.expected + covariance @ alpha, abs=1e-3)


TWO = {"loss": "minimize", "seconds": "minimize"}


def test_one_of_an_earlier_studys_objectives_is_found_by_its_name():
    space = {"x": Float(0, 1)}
    results = [({"x": x}, {"loss": x, "seconds": -x}) for x in (0.1, 0.5, 0.9)]
    earlier = told(space, *results, direction=TWO)
    study = Study(space, direction={"seconds": "minimize"}, learn_from=[earlier], seed=0)
    assert study.ask().params["x"] > 0.7
    with pytest.raises(InputError, match="has several objectives: loss, seconds"):
        Study(space, learn_from=[earlier])


def test_what_cannot_be_learned_from_is_refused(alike):
    refused = {
        "no parameter in common.*are: z": [told({"z": Int(0, 3)}, ({"z": 1}, 1))],
        "no finished trial": [Study(SPACE)],
        r"'learn_from\[1\]' has no finished trial": [alike[0], searched(lambda **_: math.nan, 2)],
        "pass its database as db": ["march"],
        "must be a list": alike[0],
        "takes studies, fitted searches, names and ids, not True": [True],
        "the limit is 50": alike * 17,
    }
    for message, learn_from in refused.items():
        with pytest.raises(InputError, match=message):
            Study(SPACE, learn_from=learn_from)
    with pytest.raises(InputError, match="one objective"):
        Study(SPACE, direction=TWO, learn_from=alike)
