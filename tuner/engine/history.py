"""The trials of one run. They are its whole state: the swarm is rebuilt from them."""

from collections.abc import Hashable

from tuner.engine.arrays import Array
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial


class History:
    """The trials by number, and which points of the space they have visited."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.trials: dict[int, Trial] = {}
        self.points: dict[int, Array] = {}
        self.finished: list[Trial] = []
        """In the order of finishing."""
        self.open: dict[int, Trial] = {}
        self.best: Trial | None = None
        self._visited: set[Hashable] = set()
        self._all_points = plan.space.all_points()
        self._unvisited: Array | None = next(self._all_points)

    def record(self, trial: Trial) -> None:
        """Add a trial, or its result. Recording a finished trial again changes nothing."""
        known = self.trials.get(trial.number)
        if known is None:
            self.points[trial.number] = self._plan.space.point(trial.position)
            self._visited.add(self._plan.space.key(self.points[trial.number]))
        elif known.status != "running":
            return
        self.trials[trial.number] = trial
        if trial.status == "running":
            self.open[trial.number] = trial
        else:
            self.open.pop(trial.number, None)
            self.finished.append(trial)
        self.best = self._plan.objectives.best([self.best or trial, trial])

    def has_visited(self, point: Array) -> bool:
        return self._plan.space.key(point) in self._visited

    def is_exhausted(self) -> bool:
        """Whether every point has had its trial. The search for one resumes where it stopped."""
        while self._unvisited is not None and self.has_visited(self._unvisited):
            self._unvisited = next(self._all_points, None)
        return self._unvisited is None
