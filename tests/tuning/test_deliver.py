"""What a job delivers when time or memory is short, and when an earlier result must stay."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from tests.support.tables import prepared, run
from tuner.study.state import StudyState
from tuner.tuning.finished import Result
from tuner.tuning.fitting import TableEvaluator
from tuner.tuning.out_of_fold import InMemory
from tuner.tuning.report import Report, Summary
from tuner.workers.calls import InProcess

ROWS, HOUR = 20_000, 3600


class Searched:
    """A job whose search is over, so that it can be delivered under various limits."""

    def __init__(self, table, **settings):
        self.job, self.storage = prepared(table, **settings), InMemory()
        study = StudyState(self.job.plan)
        self.whole = run(self.job, study, storage=self.storage)
        self.trials = study.trials

    def deliver(self, seconds_left=math.inf, earlier=None, changed=lambda call: call):
        class Changing(InProcess):
            def start(self, key, call):
                super().start(key, changed(call))

        job, study = self.job, StudyState(self.job.plan, trials=self.trials)
        if math.isfinite(seconds_left):
            job = replace(job, plan=replace(job.plan, time_budget=HOUR))
        spent = max(0, HOUR - seconds_left)
        if earlier:  # a stored job knows its result by the report of it
            known = {"verdict": earlier.verdict, "warnings": earlier.warnings}
            earlier = Report.model_construct(**dict(earlier.summary), **known)
        return run(job, study, Changing(TableEvaluator(job)), self.storage, earlier, spent=spent)


def failing(is_hit):
    """Make the model's own fits fail where their settings and rows are hit."""

    def changed(call):
        fails = call.function is TableEvaluator.fit_on_all and is_hit(*call.arguments[:2])
        return replace(call, function=lambda *_: 1 / 0) if fails else call

    return changed


def codes(result):
    return [warning.code for warning in result.warnings]


def noise(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["x", "y"])


@pytest.fixture(scope="module")
def slow():
    """Its one trial says that a fit on 4,000 rows takes days."""
    searched = Searched(noise(ROWS), model="knn", n_trials=1)
    for fold in searched.trials[0].details["folds"]:
        fold.update(rows=4000, fit_seconds=10**6)
    return searched


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "fitted_rows"),
    [(math.inf, ROWS, ROWS), (HOUR, ROWS, ROWS), (0, ROWS, 16_000), (math.inf, 17_000, 16_000)],
    ids=["no limit", "quicker than feared", "no time", "no memory"],
)
def test_a_model_is_delivered_from_as_many_rows_as_can_be_had(
    slow, seconds_left, fits_in_memory, fitted_rows
):
    result = slow.deliver(seconds_left, changed=failing(lambda _, rows: rows > fits_in_memory))
    assert result.model.pipeline_[-1].n_samples_fit_ == result.summary.model_rows == fitted_rows
    assert codes(result) == ["final_subsample"] * (fitted_rows < ROWS)
    assert result.verdict.rows == ROWS // 5


@pytest.mark.parametrize(
    ("seconds_left", "fits_in_memory", "earlier_rows", "fitted_rows"),
    [
        (0, ROWS, ROWS, None),
        (math.inf, 17_000, ROWS, None),
        (math.inf, ROWS, ROWS, ROWS),
        (0, ROWS, 16_000, 16_000),
    ],
)
def test_a_model_is_never_traded_for_one_from_fewer_rows(
    slow, seconds_left, fits_in_memory, earlier_rows, fitted_rows
):
    earlier = Result(None, Summary(model_rows=earlier_rows))
    result = slow.deliver(seconds_left, earlier, failing(lambda _, rows: rows > fits_in_memory))
    assert (result and result.summary.model_rows) == fitted_rows


def test_a_verdict_from_searches_that_were_cut_short_says_so_and_replaces_no_fuller_one():
    small = Searched(noise(60), model="tree", window=1, n_trials=4)
    hurried = small.deliver(0)
    whole = small.deliver(math.inf, earlier=hurried)
    assert (hurried.verdict.nested_trials, codes(hurried)[0]) == (1, "short_verdict")
    assert (whole.verdict.nested_trials, whole.warnings) == (4, [])
    assert small.deliver(0, earlier=whole) is None


@pytest.fixture(scope="module")
def blended():
    X = np.random.default_rng(0).normal(size=(600, 4))
    table = pd.DataFrame(X[:, 1:]).assign(y=X[:, 0] / 3 + X[:, 1] + X[:, 2] * X[:, 3])
    return Searched(table, n_trials=3, folds=2)


def test_a_member_that_cannot_be_fitted_is_neither_delivered_nor_judged(blended):
    lost, *others = blended.whole.summary.blend
    rest = blended.deliver(changed=failing(lambda params, _: params.items() >= lost.params.items()))
    assert [each.trial for each in rest.summary.blend] == [each.trial for each in others]
    assert sum(each.weight for each in rest.summary.blend) == pytest.approx(1)
    assert codes(rest) == ["short_blend"]
    assert rest.verdict.tuned != blended.whole.verdict.tuned


def test_fits_that_the_clock_cut_short_say_so_and_replace_no_whole_ones(blended):
    def out_of_time(call):
        if call.function not in (TableEvaluator.fit_on_all, TableEvaluator.fit_on_split):
            return call
        return replace(call, arguments=(*call.arguments[:-2], 0, call.arguments[-1]))

    hurried = blended.deliver(changed=out_of_time)
    assert codes(hurried) == ["short_fit"]
    assert re.search(
        r"untuned boosting \(stopped after \d+ of 100 rounds\)", hurried.verdict.sentence
    )
    assert blended.deliver(earlier=blended.whole, changed=out_of_time) is None
    assert blended.deliver(earlier=hurried, changed=out_of_time).verdict.uses == 2
