"""Running the loop over folds on stand-ins for fits and for workers."""

import random

from tuner.engine.plan import WINDOW
from tuner.study import loop
from tuner.study.folds import MeanOverFolds
from tuner.study.planning import make_plan
from tuner.study.state import StudyState
from tuner.workers.calls import InProcess


class _FiveFolds(MeanOverFolds):
    n_steps = 5


def loop_plan(space, **options):
    return make_plan(space, seed=0, window=WINDOW, **options)


def run(workers, study, on_trial=lambda trial: None, **options):
    """On workers that hold a `Bowl`. `study` may be just its plan."""
    study = study if isinstance(study, StudyState) else StudyState(study)
    with workers:
        loop.run(study, _FiveFolds(), workers, hooks=loop.Hooks(on_trial), **options)
    return study


class Shuffled(InProcess):
    """Any number of workers, finishing in any order."""

    def __init__(self, work, size, seed):
        super().__init__(work)
        self._size, self._rng, self.started = size, random.Random(seed), 0

    @property
    def size(self):
        return self._size

    def start(self, key, call):
        self.started += 1
        super().start(key, call)

    def collect(self, seconds):
        key = self._rng.choice(list(self._calls))
        later = self._calls
        self._calls = {key: later.pop(key)}
        results, self._calls = super().collect(seconds), later
        return results
