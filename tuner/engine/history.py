"""The trials of one run. They are its whole state: the swarm is rebuilt from them."""

import math
from collections.abc import Iterator

from tuner.engine.dimensions import Array
from tuner.engine.plan import Plan, StopReason
from tuner.engine.trial import Trial


class History:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.trials: dict[int, Trial] = {}
        self.points: dict[int, Array] = {}
        self.finished: list[Trial] = []
        """In the order of finishing."""
        self.open: dict[int, Trial] = {}
        self.best: Trial | None = None
        self._visited: set[bytes] = set()
        self._all_points: Iterator[Array] | None = None
        self._unvisited: Array | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_all_points": None}  # a generator cannot be pickled

    def record(self, trial: Trial) -> None:
        """Add a trial, or its result. Recording a finished trial again changes nothing."""
        known = self.trials.get(trial.number)
        if known is None:
            self.points[trial.number] = self._plan.space.point(trial.position)
            self._visited.add(self.points[trial.number].tobytes())
        elif known.status != "running":
            return
        self.trials[trial.number] = trial
        if trial.status == "running":
            self.open[trial.number] = trial
        else:
            self.open.pop(trial.number, None)
            self.finished.append(trial)
        if trial.status == "complete":
            self.best = max(self.best or trial, trial, key=self._standing)

    def _standing(self, trial: Trial) -> tuple[float, int]:
        return self._plan.sign * (trial.score or 0.0), -trial.number  # a tie goes to the earlier

    def has_visited(self, point: Array) -> bool:
        return point.tobytes() in self._visited

    def unvisited_point(self) -> Array | None:
        """The first point that no trial has had, or None when the space is exhausted."""
        if self._all_points is None:
            self._all_points = self._plan.space.all_points()
            self._unvisited = next(self._all_points)
        while self._unvisited is not None and self.has_visited(self._unvisited):
            self._unvisited = next(self._all_points, None)
        return self._unvisited

    def limit_reached(self, seconds: float) -> StopReason | None:
        """Why no further trial may start, if that is so."""
        if self.unvisited_point() is None:
            return "exhausted"
        if len(self.trials) >= (self._plan.n_trials or math.inf):
            return "n_trials"
        if self.trials and seconds >= (self._plan.time_budget or math.inf):
            return "time_budget"
        return None
