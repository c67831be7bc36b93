import itertools
import math
from collections import Counter

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from tests.support.work import Shuffled, loop_plan
from tuner import Categorical, Float, Int
from tuner.engine.trial import Measurement
from tuner.study import loop
from tuner.study.folds import MeanOverFolds
from tuner.study.state import StudyState
from tuner.workers.calls import InProcess

KINDS = {"easy": (0.0, 0.1, 0.5), "hard": (0.1, 1.0, 0.75), "poor": (-1.0, 0.1, 0.5)}
"""The best score, how fast it falls, and where it is."""
SPACE = [{"kind": Categorical([kind]), "x": Float(0, 1), "y": Float(0, 1)} for kind in KINDS]
PORTFOLIO = [{"kind": kind, "x": 0.4, "y": 0.4} for kind in KINDS]


class Kinds(MeanOverFolds):
    n_steps = 3

    def measure(self, params, fold):
        top, slope, at = KINDS[params["kind"]]
        x, y = params["x"], params["y"]
        noise = 0.003 * math.sin(1000 * x * (fold + 1))
        return Measurement(top - slope * math.hypot(x - at, y - at) + noise, 1.0)


def run(work, space=SPACE, workers=None, trials=(), **options):
    study = StudyState(loop_plan(space, **{"portfolio": PORTFOLIO} | options), trials=trials)
    loop.run(study, work, workers or InProcess(work))
    return study


def test_the_users_trials_and_the_portfolio_come_first_and_the_portfolio_is_never_pruned():
    own = {"kind": "easy", "x": 0.5, "y": 0.5}
    portfolio = [*PORTFOLIO, {"kind": "easy", "x": 1.0, "y": 0.0}]
    trials = run(Kinds(), n_trials=5, warm_start=[own], portfolio=portfolio).trials
    assert [(t.params, t.status) for t in trials] == [(p, "complete") for p in [own, *portfolio]]


def test_the_kind_that_began_second_is_tuned_until_it_wins():
    study = run(Kinds(), n_trials=70)
    counts = Counter(trial.params["kind"] for trial in study.trials)
    assert (study.best.params["kind"], study.best.score) == ("hard", pytest.approx(0.1, abs=0.05))
    assert 2 < counts["poor"] < 12 < min(counts["easy"], counts["hard"])


def test_a_trial_races_against_its_own_kind_alone():
    poor = [t for t in run(Kinds(), n_trials=120).trials if t.params["kind"] == "poor"]
    assert {trial.status for trial in poor[1:]} == {"complete", "pruned"}


def test_neither_the_workers_nor_a_resume_change_a_trial():
    unbroken = run(Kinds(), n_trials=30).trials
    assert run(Kinds(), workers=Shuffled(Kinds(), 5, 0), n_trials=30).trials == unbroken
    for stop in (2, 17):
        assert run(Kinds(), trials=unbroken[:stop], n_trials=30).trials == unbroken


def test_a_particle_steps_from_where_it_was():
    trials = run(Kinds(), n_trials=30).trials
    for before, after in zip(trials, trials[10:], strict=False):
        assert np.add(before.position, after.velocity) == pytest.approx(after.position)


def test_a_move_is_weighed_against_its_reckoned_cost_and_never_against_the_clock():
    class Costly(Kinds):
        def __init__(self, cost, seconds):
            self.cost, self.seconds = cost, seconds

        def measure(self, params, fold):
            y = params["y"]
            return Measurement(-abs(params["x"] - 0.3), self.seconds**y, {"cost": self.cost**y})

    def ys(cost, seconds):
        space, portfolio = {"x": Float(0, 1), "y": Float(0, 1)}, [{"x": 0.5, "y": 0.5}]
        study = run(Costly(cost, seconds), space, n_trials=30, portfolio=portfolio)
        return [trial.params["y"] for trial in study.trials]

    cheap_below, cheap_above = ys(1000, 1), ys(0.001, 1)
    assert ys(1000, 0.001) == cheap_below
    assert np.mean(cheap_below) < np.mean(cheap_above) - 0.1


def run_with(details, trials=(), size=1, work=Kinds, **options):
    """Run with no number of trials, and add such `details` to each complete trial."""
    plan = loop_plan(SPACE, **{"portfolio": PORTFOLIO, "n_trials": None} | options)
    study, hooks = StudyState(plan, trials=trials), loop.Hooks(on_complete=lambda t, _: details(t))
    loop.run(study, work(), Shuffled(work(), size, 0), prunes=False, hooks=hooks)
    return study


def test_the_effort_goes_to_the_kinds_that_are_in_the_blend():
    class NeverStalls(Kinds):
        calls = itertools.count()

        def measure(self, params, fold):
            return Measurement(KINDS[params["kind"]][0] + next(self.calls) / 1e5, 1.0)

    def blend(trial):
        return {"blend": [[0, 0.3], [2, 0.7]][: trial.number + 1]}

    study = run_with(blend, work=NeverStalls, n_trials=50)
    counts = Counter(trial.params["kind"] for trial in study.trials)
    assert counts["poor"] > counts["easy"] > 3 * counts["hard"] > 0


@pytest.mark.parametrize(("member", "in_the_opening"), [(0, 9), (1, 5)])
def test_a_kind_that_stays_out_of_the_blend_gives_up_its_places_in_the_opening(
    member, in_the_opening
):
    further = [{"kind": "easy", "x": x / 10, "y": 0.9} for x in range(8)]
    portfolio = [*PORTFOLIO, *further]
    study = run_with(
        lambda trial: {"blend": [[min(member, trial.number), 1]]}, n_trials=11, portfolio=portfolio
    )
    assert sum(trial.params["kind"] == "easy" for trial in study.trials) == in_the_opening


def test_a_move_is_not_spent_on_a_twin_of_an_earlier_trial():
    space, portfolio = {name: Float(0, 1) for name in "xyzw"}, [dict.fromkeys("xyzw", 0.45)]

    class Easy(Kinds):
        def measure(self, params, fold):
            return super().measure(params | {"kind": "easy"}, fold)

    trials = run(Easy(), space, n_trials=50, portfolio=portfolio).trials
    assert pdist([trial.position for trial in trials]).min() > 0.06


@pytest.mark.parametrize("budget", [{"default_budget": 1e9}, {"time_budget": 1e9}])
def test_a_search_settles_once_its_gains_are_within_luck_and_later_if_it_had_real_ones(budget):
    def gains_until(last):
        return lambda trial: {"progress": 2 * min(trial.number, last) + trial.number / 1000}

    early, late = (run_with(gains_until(last), **budget) for last in (5, 20))
    assert (early.stop_reason, late.stop_reason) == ("settled", "settled")
    assert late.trials_done - early.trials_done == 15
    resumed = run_with(gains_until(20), late.trials[:18], size=5, **budget)
    assert resumed.trials == late.trials


def test_a_search_with_no_budget_ends_when_every_trial_fails():
    class Broken(Kinds):
        def measure(self, params, fold):
            raise ValueError

    study = run(Broken(), default_budget=10)
    assert (study.stop_reason, study.trials_done) == ("all_failed", 60)


@pytest.mark.parametrize("cost", [1, 1e9])
def test_neither_settling_nor_the_default_cost_drops_a_warm_start_or_the_portfolio(cost):
    own = [{"kind": "poor", "x": n / 30, "y": 0.0} for n in range(30)]
    study = run_with(lambda trial: {"progress": 0}, warm_start=own, default_budget=cost)
    assert [trial.params for trial in study.trials[:33]] == own + PORTFOLIO


def test_a_number_of_trials_is_run_in_full_even_after_the_search_has_settled():
    settled = run_with(lambda trial: {"progress": 0}, default_budget=1e9)
    longer = run_with(lambda trial: {"progress": 0}, settled.trials, default_budget=1, n_trials=40)
    assert (settled.trials_done < 20, longer.trials_done) == (True, 40)


@pytest.mark.parametrize(("cost", "trials"), [(60, 23), (1e9, 60)])
def test_a_search_that_keeps_gaining_ends_at_its_default_cost_or_at_sixty_trials(cost, trials):
    study = run_with(lambda trial: {"progress": 2 * trial.number}, default_budget=cost)
    assert (study.stop_reason, study.trials_done) == ("default_budget", trials)


@pytest.mark.parametrize(("budget", "reached"), [(None, [100, 300, 1000]), (2500, [100, 300])])
def test_the_fidelity_grows_unless_time_is_short_and_the_leader_goes_first(budget, reached):
    class Growing(Kinds):
        def measure(self, params, fold):
            return Measurement(super().measure(params, fold).score - 1 / params["n"], params["n"])

    space = [each | {"n": Int(100, 1000, log=True)} for each in SPACE]
    portfolio = [each | {"n": 100} for each in PORTFOLIO]
    options = {"portfolio": portfolio, "fidelity": "n", "time_budget": budget, "n_trials": 60}
    trials = run(Growing(), space, **options).trials
    sizes = [trial.params["n"] for trial in trials]
    assert (sizes == sorted(sizes), sorted(set(sizes))) == (True, reached)
    first = sizes.index(300)
    leader = max((t for t in trials[: first - 3] if t.score is not None), key=lambda t: t.score)
    assert trials[first].params == leader.params | {"n": 300}


@pytest.mark.parametrize("portfolio", [[], [{"x": 0.9}]], ids=["one swarm", "niches"])
def test_where_the_score_is_flat_the_smooth_one_guides_and_prunes(portfolio):
    class Coarse(Kinds):
        def measure(self, params, fold):
            return Measurement(0.5, 1.0, smooth=-abs(params["x"] - 0.23) + fold / 100)

    trials = run(Coarse(), {"x": Float(0, 1)}, n_trials=30, portfolio=portfolio).trials
    assert min(abs(trial.params["x"] - 0.23) for trial in trials) < 0.003
    assert {trial.score for trial in trials} == {0.5, None}
