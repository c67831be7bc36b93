from hypothesis import given
from hypothesis import strategies as st

from tuner.engine.objectives import Objectives
from tuner.engine.trial import Measurement, Trial
from tuner.pruning.racing import NoPruning
from tuner.study.loop import OpenTrial, by_priority

BEST = dict.fromkeys(range(4), 0.5)


def turns(*states, best=BEST):
    """Trial numbers as they get workers. A state is the scores so far and the folds under way."""
    contenders = [
        OpenTrial(
            Trial(number, 0, {}, [], []),
            [0, 1, 2, 3],
            Objectives("maximize"),
            NoPruning(4),
            len(scores) + running,
            {fold: Measurement(score, 0) for fold, score in enumerate(scores)},
        )
        for number, (scores, running) in enumerate(states)
    ]
    numbers = []
    for contender in by_priority(contenders, best):
        contender.started += 1
        numbers.append(contender.trial.number)
    return numbers


def test_a_fold_that_is_called_for_comes_before_one_that_runs_ahead():
    assert turns(([0.6], 1), ([], 0))[:3] == [1, 0, 0]


def test_a_trial_waits_while_an_earlier_one_is_beating_it():
    assert turns(([0.7], 0), ([0.6], 0)) == [0, 0, 0, 1, 1, 1]
    assert turns(([0.7], 0), ([0.6], 0), best={}) == [0, 0, 0, 1, 1, 1]
    assert turns(([0.6], 0), ([0.7], 0))[:2] == [0, 1]


def test_a_leading_trial_runs_ahead_before_a_trailing_one():
    assert turns(([0.49], 1), ([0.6], 1)) == [1, 1, 0, 0]


@given(st.lists(st.tuples(st.lists(st.floats(0, 1), max_size=2), st.integers(0, 2)), max_size=5))
def test_with_enough_workers_every_fold_starts_once(states):
    left = [n for n, (done, running) in enumerate(states) for _ in range(4 - len(done) - running)]
    assert sorted(turns(*states)) == left
