"""The trials of one run. They are its whole state: the swarm is rebuilt from them."""

from collections.abc import Hashable
from dataclasses import replace

from tuner.engine.arrays import Array
from tuner.engine.curve import Curve
from tuner.engine.objectives import Front
from tuner.engine.plan import Plan
from tuner.engine.trial import Trial


class History:
    """The trials by number, and which points of the space they have visited."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.trials: dict[int, Trial] = {}
        self.points: dict[int, Array] = {}
        self.finished: list[Trial] = []
        """The trials that have ended, in the order in which they did."""
        self.open: dict[int, Trial] = {}
        self.curves: dict[int, Curve] = {}
        """The curves of the open trials. A `Trial` holds its own curve only once it has ended."""
        self.front = Front(plan.objectives)
        self._numbers_by_point: dict[Hashable, int] = {}
        self._all_points = plan.space.all_points()
        self._unvisited: Array | None = next(self._all_points)

    @property
    def best(self) -> Trial | None:
        return self._plan.objectives.best(self.front.trials[:1])

    def record(self, trial: Trial) -> None:
        """Add a trial, or its result. Recording a finished trial again changes nothing."""
        known = self.trials.get(trial.number)
        if known and known.status != "running":
            return
        if known is None or known.position != trial.position:
            self.points[trial.number] = self._plan.space.point(trial.position)
            self._numbers_by_point.setdefault(
                self._plan.space.key(self.points[trial.number]), trial.number
            )
        self.trials[trial.number] = trial
        if trial.status == "running":
            self.open[trial.number] = trial
            self.curves.setdefault(trial.number, Curve(self._plan.objectives, trial.curve))
        else:
            self.open.pop(trial.number, None)
            self.curves.pop(trial.number, None)
            self.finished.append(trial)
            self.front.add(trial)

    def with_curve(self, trial: Trial) -> Trial:
        """Return the trial with the scores that it has reported so far."""
        curve = self.curves.get(trial.number)
        return replace(trial, curve=dict(curve.scores)) if curve and curve.scores else trial

    def trial_at(self, point: Array) -> Trial | None:
        number = self._numbers_by_point.get(self._plan.space.key(point))
        return None if number is None else self.trials[number]

    def has_visited(self, point: Array) -> bool:
        return self._plan.space.key(point) in self._numbers_by_point

    def is_exhausted(self) -> bool:
        """Return whether every point has had a trial. Each call goes on where the last stopped."""
        while self._unvisited is not None and self.has_visited(self._unvisited):
            self._unvisited = next(self._all_points, None)
        return self._unvisited is None
