"""Everything that decides a run's trials, and when it stops."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

from tuner.engine import checks
from tuner.engine.settings import SwarmRules
from tuner.engine.space import Space
from tuner.errors import unknown_name

Direction = Literal["maximize", "minimize"]
StopReason = Literal["n_trials", "time_budget", "exhausted", "all_failed", "cancelled"]

LARGEST_SEED = 2**32 - 1  # scikit-learn's limit
MOST_TRIALS = 2**31 - 1  # trial numbers are stored in 32 bits


@dataclass
class Plan:
    space: Space
    direction: Direction
    seed: int
    swarm: SwarmRules
    n_trials: int | None = None
    time_budget: float | None = None
    window: int | None = None
    """Trial n is proposed from the results of trials up to n - window alone, so that the order in
    which later ones finish cannot matter. None uses every result so far."""

    def __post_init__(self) -> None:
        if self.direction not in ("maximize", "minimize"):
            raise unknown_name("direction", self.direction, ["maximize", "minimize"])
        self.seed = checks.whole("seed", self.seed, least=0, most=LARGEST_SEED)
        if self.n_trials is not None:
            self.n_trials = checks.whole("n_trials", self.n_trials, least=1, most=MOST_TRIALS)
        if self.time_budget is not None:
            self.time_budget = checks.positive("time_budget", self.time_budget)

    @property
    def sign(self) -> int:
        """Multiplies a score so that higher is better."""
        return 1 if self.direction == "maximize" else -1

    def to_json(self) -> dict[str, Any]:
        """What decides the trials. The budgets are left out, because a run may be extended."""
        return {
            "space": self.space.to_json(),
            "direction": self.direction,
            "seed": self.seed,
            "swarm": asdict(self.swarm),
            "window": self.window,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Plan":
        parts = {"space": Space(stored["space"]), "swarm": SwarmRules(**stored["swarm"])}
        return cls(**{**stored, **parts})
