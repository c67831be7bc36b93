import numpy as np
import pytest

from benchmarks.functions import rastrigin, sphere
from tests.support import drive
from tuner import Float, Int, Study, minimize


def codes(diagnosis):
    return [finding.code for finding in diagnosis.findings]


def classic(function=sphere, max_evals=4000, **swarm):
    options = {"max_evals": max_evals, "seed": 0, "vectorized": True, "history": True}
    options["method"] = "classic" if swarm else "hybrid"
    return minimize(lambda x: function(x - 1), [(-5, 5)] * 4, swarm=swarm, **options).diagnosis


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_run_has_no_findings(seed):
    space = {"x": Float(-5, 5), "n": Int(2, 20), "idle": Float(2, 3)}
    for swarm, trials in [({}, 60), ({"guide": False}, 600)]:
        study = Study(space, n_trials=trials, seed=seed, swarm=swarm)
        diagnosis = drive(study, lambda x, n, idle: -((x - 1) ** 2) - (n - 7) ** 2).diagnose()
        assert codes(diagnosis) == []
        assert diagnosis.rounds[-1].best == study.best.score


def test_a_healthy_minimize_has_no_findings():
    diagnosis = classic()
    assert (codes(diagnosis), len(diagnosis.rounds)) == ([], 100)
    assert diagnosis.rounds[-1].spread < diagnosis.rounds[0].spread / 100


def test_a_weak_push():
    assert "weak_push" in codes(classic(inertia=0.1, social=0.001))


def test_premature_convergence():
    assert codes(classic(rastrigin, size=8, inertia=0.1, cognitive=0.3, social=1.5)) == [
        "premature_convergence"
    ]


@pytest.mark.filterwarnings("ignore:The swarm's coefficients")
def test_a_spread_that_never_shrinks():
    assert "no_convergence" in codes(classic(inertia=1.2, speed_limit=1))


def test_a_best_that_is_still_rising():
    scores = iter(range(40))
    assert "still_improving" in codes(
        drive(Study({"x": Float(0, 1)}, n_trials=40, seed=0), lambda x: next(scores)).diagnose()
    )


def test_a_best_on_a_bound_unless_the_bound_is_natural():
    study = drive(
        Study({"C": Float(0.1, 10, log=True), "share": Float(0, 1)}, n_trials=40, seed=0),
        lambda C, share: C + share,
    )
    assert [(f.code, f.advice) for f in study.diagnose().findings] == [
        ("on_bound", "Widen the range of C.")
    ]


@pytest.mark.parametrize("first_seed", [0, 8, 16])
def test_seeds_that_end_in_different_wells(first_seed):
    def one_well(a, b):
        return np.exp(-((a - 2) ** 2 + (b - 2) ** 2) / 8)

    def two_wells(a, b):
        return one_well(a, b) + 3 * np.exp(-((a + 3) ** 2 + (b + 3) ** 2) / 2)

    def runs(function):
        space, swarm = {name: Float(-5, 5) for name in "ab"}, {"guide": False, "size": 5}
        seeds = range(first_seed, first_seed + 8)
        return [drive(Study(space, n_trials=100, seed=s, swarm=swarm), function) for s in seeds]

    first, *others = studies = runs(two_wells)
    bests = [study.best.score for study in studies]
    assert {round(best) for best in bests} >= {1, 3}
    messages = {finding.code: finding.message for finding in first.diagnose(*others).findings}
    assert (
        f"8 seeds, the best score varies by ±{np.std(bests, ddof=1):.2g}"
        in messages["seed_variance"]
    )
    unlike = max(others, key=lambda study: abs(study.best.score - first.best.score))
    assert "seed_variance" not in codes(first.diagnose(unlike))  # two seeds are too few to tell

    first, *others = runs(one_well)
    assert "seed_variance" not in codes(first.diagnose(*others))
