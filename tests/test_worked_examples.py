"""Each worked example on real data shows what it says it does."""

import runpy

import numpy as np
import pytest

from tests.support import ROOT


def run(name):
    """Run an example, and return its variables."""
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_claims_are_in_proportion_to_exposure_and_their_price_rises():
    found = run("claims_with_exposure")
    model, risks, prices = found["result"].model, found["risks"], found["prices"]
    claims = model.predict(risks)
    assert model.predict(risks.assign(years=risks["years"] / 2)) == pytest.approx(claims / 2)
    assert claims.sum() == pytest.approx(risks["claims"].sum(), rel=0.05)
    assert (np.diff(prices) >= 0).all()
    assert prices[-1] > 1.5 * prices[0]


def test_the_costs_set_a_threshold_that_is_cheaper_than_a_half():
    found = run("rare_event_with_costs")
    result, missed, needless = found["result"], found["MISSED"], found["NEEDLESS_PLAN"]
    assert found["is_heavy"].mean() < 0.05
    assert result.model.threshold_ == pytest.approx(needless / (needless + missed))
    assert result.verdict.tuned < 0.85 * found["cost_at_half"]


def test_ratings_follow_the_cut_points_and_the_verdict_is_their_kappa():
    found = run("ordinal_rating")
    result, voters = found["result"], found["voters"]
    expected = result.model.predict_proba(voters) @ np.arange(7)
    steps = np.searchsorted(result.model.cut_points_, expected)
    assert (result.model.predict(voters) == 1 + steps).all()
    assert result.verdict.tuned == pytest.approx(found["kappa"])
    assert found["kappa"] > 0.5


def test_the_quantile_covers_nine_tenths_of_the_test_year():
    found = run("demand_quantile")
    assert len(found["held"]) == len(found["test_year"])
    assert found["coverage"] == pytest.approx(0.9, abs=0.04)  # three standard errors of 550 rows


def test_the_forecast_beats_last_years_value():
    found = run("forecast_with_lags")
    assert found["error"] < 0.9 * found["naive_error"]
