"""How a time budget decides the rows, the folds and the families of a search."""

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import prepared, saved, shop
from tuner.engine.trial import Trial
from tuner.models.families import FAMILY_NAMES
from tuner.tuning.fit_cost import FitCost
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.preparation.sizes import MOST_SCORED_CELLS


def job(rows, classes=0, **settings):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x")
    table["y"] = [f"c{n % classes}" for n in range(rows)] if classes else rng.normal(size=rows)
    return prepared(saved(table, "parquet"), **settings)


def families(plan):
    return {params["model"] for params in plan.portfolio}


def test_a_small_table_gets_every_family_and_every_fold_and_boosting_first():
    small = job(1000, time_budget=30.0)
    assert families(small.plan) == set(FAMILY_NAMES)
    assert (len(small.folds), small.plan.fidelity) == (5, None)
    first = small.plan.portfolio[0]
    assert (first["model"], first["learning_rate"], first["max_leaf_nodes"]) == (
        "boosting",
        0.1,
        31,
    )


def test_a_large_table_begins_on_some_rows_of_one_fold_and_may_grow_to_all_of_it():
    large = job(200_000, time_budget=30.0)
    ((train, _),) = large.folds
    rows = large.plan.space.to_json()[0]["search_rows"]
    assert large.plan.portfolio[0]["search_rows"] == rows["low"] < rows["high"] / 3
    assert rows["high"] == len(train) == 128_000
    assert large.setup.validation == "1 of 5 shuffled folds"
    assert (
        {"boosting", "linear", "mlp"}
        <= families(large.plan)
        <= {"boosting", "linear", "mlp", "tree"}
    )


def test_with_no_budget_a_large_table_begins_on_a_part_too():
    large = job(200_000)
    assert (len(large.folds), large.plan.fidelity, large.plan.n_trials) == (1, "search_rows", None)
    assert (
        job(2000).plan.default_budget
        < large.plan.default_budget
        < 30 * job(2000).plan.default_budget
    )


@pytest.mark.parametrize(
    ("rows", "settings"),
    [(1500, {}), (5000, {"n_trials": 9}), (30_000, {"time_budget": 10.0, "folds": 5})],
)
def test_a_small_table_and_given_folds_are_scored_in_full(rows, settings):
    assert len(job(rows, **settings).folds) == 5


def test_with_many_classes_the_quick_families_come_before_boosting():
    first = [params["model"] for params in job(1300, classes=32).plan.portfolio[:8]]
    assert {"linear", "mlp", "svm"} <= {*first[: first.index("boosting")]}


def test_many_classes_are_scored_on_fewer_rows():
    many = job(30_000, classes=100)
    assert len(many.scored_rows) * 100 <= 1.5 * MOST_SCORED_CELLS
    assert len(np.unique(many.rows.y[many.scored_rows])) == 100


def test_a_swarm_that_has_no_niches_gets_one_fixed_subsample():
    classic = job(60_000, time_budget=3.0, swarm={"guide": False})
    assert "search_rows" not in classic.plan.space.names
    assert len(classic.folds[0][0]) < 10_000


def test_another_jobs_best_settings_are_a_warm_start_whatever_its_rows_and_rounds():
    best = {"model": "boosting", "learning_rate": 0.2}
    plan = job(500, warm_start=[best | {"search_rows": 19_000, "max_iter": 109}]).plan
    assert plan.warm_start == [plan.portfolio[0] | best]
    named = job(500, model="boosting", warm_start=[best]).plan
    assert named.warm_start == [named.portfolio[0] | {"learning_rate": 0.2}]


@pytest.mark.parametrize(("own", "grows"), [({}, True), ({"max_iter": 1000}, False)])
def test_a_fit_that_its_cost_cut_short_gets_more_rounds_unless_the_user_limited_them(own, grows):
    table = shop(2000).assign(y=lambda rows: np.sin(3 * rows["strong"]))
    ready = prepared(table, model="mlp", n_trials=1, folds=2)
    ready.plan.default_budget = 0.01
    params = {"hidden_layer_sizes": [256, 256], "learning_rate_init": 1e-4} | own
    evaluator = TableEvaluator(ready)
    outcome = evaluator.outcome("complete", {0: evaluator.measure(params, 0)}, None)
    [fold] = outcome.details["folds"]
    assert fold["cost"] == pytest.approx(0.25, abs=0.03)
    final = FitCost(ready, Trial(0, 0, params, [], [], **vars(outcome))).params(fold["rows"])
    assert (final["rounds"] > 1.5 * fold["rounds"]) == grows


def test_a_nested_search_scores_all_its_own_folds():
    assert [len(each.folds) for each in job(200, folds=2).nested] == [4, 4]
