import math

import numpy as np
import pytest

from tests.support import drive
from tuner import Categorical, Float, Study

SQUARE = {"x": Float(0, 1), "y": Float(0, 1)}
KINDS = {"kind": Categorical(["easy", "hard"]), **SQUARE}


def bowl(x, y):
    """Its optimum is the first trial, so the swarm is stalled from then on."""
    return -math.hypot(x - 0.5, y - 0.5)


def late_params(space, objective, **options):
    study = drive(Study(space, n_trials=80, seed=0, **options), objective)
    return [trial.params for trial in study.trials[30:]]


def test_a_stalled_swarm_searches_between_the_best_and_the_corners():
    distances = np.array([-bowl(**params) for params in late_params(SQUARE, bowl)])
    assert np.mean((distances > 0.03) & (distances < 0.3)) > 0.35


def test_a_stalled_swarm_tunes_the_other_category_too():
    def objective(kind, x, y):
        """The easy kind is near its best anywhere. The hard kind beats it in one small area."""
        return 0.01 * bowl(x, y) if kind == "easy" else 0.15 - math.hypot(x - 0.8, y - 0.25)

    studies = [drive(Study(KINDS, n_trials=50, seed=seed), objective) for seed in range(12)]
    assert sum(study.best.params["kind"] == "hard" for study in studies) >= 6


def test_a_category_that_fails_is_left_alone_however_long_the_stall():
    params = late_params(KINDS, lambda kind, x, y: math.nan if kind == "easy" else bowl(x, y))
    assert np.mean([of["kind"] == "easy" for of in params]) < 0.15


@pytest.mark.parametrize(
    "penalty", [lambda of: of["kind"] == "easy", lambda of: abs(of["x"] - 0.5) - 0.01]
)
def test_a_stall_is_no_reason_to_break_a_constraint(penalty):
    params = late_params(KINDS, lambda kind, x, y: bowl(x, y), penalty=penalty)
    assert max(map(penalty, params)) <= 0
