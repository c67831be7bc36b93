import numpy as np

from tuner.swarm.guide.acquisition import Guide, Observation


def test_of_two_equal_scores_the_guide_prefers_the_side_of_the_earlier():
    def ratings(first, second):
        guide = Guide(np.array([True]))
        for number, (x, merit) in enumerate([(0.5, 0), (first, 1), (second, 1)]):
            guide.learn(Observation(number, np.array([x]), merit, violation=0, uncertainty=0))
        return guide.acquisition(3, [])(np.array([[0.25], [0.75]]))

    left, right = ratings(0.3, 0.7)
    assert left > 1.1 * right
    left, right = ratings(0.7, 0.3)
    assert right > 1.1 * left
