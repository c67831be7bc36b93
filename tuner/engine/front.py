"""The Pareto front: the trials that no other beats in one objective without losing in another."""

import numpy as np

from tuner.engine.arrays import Array
from tuner.engine.objectives import Objectives
from tuner.engine.trial import Trial


class Front:
    """The non-dominated trials so far. With one objective, that is the best trial alone."""

    def __init__(self, objectives: Objectives) -> None:
        self._objectives = objectives
        self.trials: list[Trial] = []
        self.merits: Array = np.empty((0, len(objectives)))
        """The merits of the `trials`, with a row for each trial and a column for each objective."""

    def add(self, trial: Trial) -> bool:
        """Offer a trial, and return whether it moves the front. A tie joins without moving it."""
        if trial.result is None or trial.violation:
            return False
        merits = np.array(self._objectives.merits(trial.result))
        is_as_good = (self.merits >= merits).all(axis=1)
        is_no_better = (self.merits <= merits).all(axis=1)
        if (is_as_good & ~is_no_better).any():
            return False
        stays = np.flatnonzero(is_as_good | ~is_no_better)
        self.trials = [*(self.trials[index] for index in stays), trial]
        self.merits = np.vstack([self.merits[stays], merits])
        if len(self._objectives) == 1:
            self.trials = [min(self.trials, key=lambda tied: tied.number)]
            self.merits = self.merits[:1]
        return not is_as_good.any()

    def ranked(self) -> list[Trial]:
        """Return the trials from the best in the first objective to the worst."""
        numbers = [trial.number for trial in self.trials]
        return [self.trials[index] for index in np.lexsort([numbers, *-self.merits.T[::-1]])]
