"""The plan of a run: everything that decides its trials, and when it stops."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Literal

from numpy.typing import ArrayLike

from tuner.engine import checks
from tuner.engine.curve import LAST_STEP
from tuner.engine.earlier import EarlierStudy
from tuner.engine.objectives import Directions, Objectives
from tuner.engine.settings import SwarmRules
from tuner.engine.space import Space
from tuner.engine.values import Json, Params, identity, plain
from tuner.errors import InputError

FinalStop = Literal["target_score", "patience", "min_spread"]
"""The rules that end a run whatever its budget."""
RuleStop = Literal[FinalStop, "settled", "default_budget"]
StopReason = Literal[
    "n_trials",
    "time_budget",
    "exhausted",
    RuleStop,
    "all_failed",
    "infeasible",
    "cancelled",
    "finished_early",
]
Repair = Callable[[Params], Params]
Penalty = Callable[[Params], ArrayLike]

LARGEST_SEED = 2**32 - 1  # scikit-learn's limit
MOST_TRIALS = 2**31 - 1  # trial numbers are stored in 32 bits
MOST_DEFAULT_TRIALS = 60
"""The most trials of a job that was given no budget."""
WINDOW = 4
"""How many trials the loop keeps open at once: enough for 16 workers, and the guide stays fresh."""


@dataclass
class Plan:
    """A run's space, settings and budgets, checked and with every default filled in."""

    space: Space
    direction: Directions
    seed: int
    swarm: SwarmRules
    n_trials: int | None = None
    time_budget: float | None = None
    window: int | None = None
    """Trial n is proposed from the results of trials up to n - window alone, so that the order in
    which later ones finish cannot matter. None uses every result so far."""
    warm_start: Sequence[Params] = ()
    repair: Repair | None = None
    penalty: Penalty | None = None
    portfolio: Sequence[Params] = ()
    """Parameter sets that are known to be good. They are tried after the warm start, and are never
    pruned. With a portfolio, each space of a list is a niche, whose trials race only against each
    other."""
    fidelity: str | None = None
    """The name of a parameter, such as the number of rows, of which more is better but takes
    longer. It is not searched. It starts at the portfolio's value, and grows with the search."""
    default_budget: float | None = None
    """With a portfolio and no budget, the run ends once its trials have this `Trial.cost`."""
    max_steps: int | None = None
    """The step at which a trial that reports a learning curve is complete."""
    earlier: Sequence[EarlierStudy] = ()
    """What the run has taken from the earlier studies that it learns from."""

    def __post_init__(self) -> None:
        if isinstance(self.direction, Mapping):
            self.direction = dict(self.direction)
        if len(self.objectives) > 1 and self.swarm.target_score is not None:
            raise InputError("target_score is for a study with one objective.")
        if self.max_steps is not None:
            self.max_steps = checks.whole("max_steps", self.max_steps, least=1, most=LAST_STEP)
        self.seed = checks.whole("seed", self.seed, least=0, most=LARGEST_SEED)
        if self.n_trials is not None:
            self.n_trials = checks.whole("n_trials", self.n_trials, least=1, most=MOST_TRIALS)
        elif self.swarm.needs_trial_budget:
            raise InputError(f"The {self.swarm.inertia} inertia schedule needs a number of trials.")
        if self.time_budget is not None:
            self.time_budget = checks.positive("time_budget", self.time_budget)
        start = self.swarm.start
        if isinstance(start, list) and {len(position) for position in start} != {len(self.space)}:
            raise InputError(f"Each starting position needs {len(self.space)} coordinates.")
        if not isinstance(self.warm_start, list | tuple):
            raise InputError(f"warm_start must be a list of dicts, not {self.warm_start!r}.")
        for params in self.warm_start:
            self.space.position(params)

    @cached_property
    def objectives(self) -> Objectives:
        return Objectives(self.direction)

    def portfolio_key(self, params: Params) -> Hashable:
        """Return a key that is equal for the same parameters at any fidelity."""
        return identity({name: value for name, value in params.items() if name != self.fidelity})

    def progress(self, number: int) -> float:
        """Return the share of the trials that is spent at trial `number`, or 1 without a limit."""
        return min(1.0, number / self.n_trials) if self.n_trials else 1.0

    def to_json(self) -> Json:
        """Return the plan as it is stored in its job's row.

        That leaves out its budgets, which may grow, its constraints, which are code, and its
        earlier studies, which are large.
        """
        return {
            "space": self.space.to_json(),
            "direction": self.direction,
            "seed": self.seed,
            "swarm": asdict(self.swarm),
            "window": self.window,
            "warm_start": plain(self.warm_start),
            # Only if they are set, because a stored search is found again by a digest of this.
            **({"portfolio": plain(self.portfolio)} if self.portfolio else {}),
            **({"fidelity": self.fidelity} if self.fidelity else {}),
            **({"default_budget": self.default_budget} if self.default_budget else {}),
            **({"max_steps": self.max_steps} if self.max_steps else {}),
        }

    @classmethod
    def from_json(cls, stored: Json, n_trials: int | None, time_budget: float | None) -> "Plan":
        parts = {"space": Space(stored["space"]), "swarm": SwarmRules(**stored["swarm"])}
        return cls(**{**stored, **parts}, n_trials=n_trials, time_budget=time_budget)
