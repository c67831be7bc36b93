"""The swarm's settings: as a user gives them, and with every default filled in."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Literal, cast, get_args

from tuner.engine import checks
from tuner.engine.values import Json
from tuner.errors import InputError, unknown_name

Schedule = Literal["linear", "three-phase", "adaptive", "fuzzy"]
Boundary = Literal["clip", "reflect", "random"]
Topology = Literal["global", "ring", "nearest", "random"]

HIGH_INERTIA, LOW_INERTIA = 0.9, 0.4
"""The ends of every inertia schedule, as Shi and Eberhart proposed them."""


@dataclass(frozen=True, kw_only=True)
class SwarmSettings:
    """How the swarm moves. A setting left as None keeps the default of whatever runs the swarm.

    The defaults given here are those of `Study`, `PSOSearchCV` and jobs; `minimize` has its own.

    Parameters
    ----------
    guide : bool, default True
        Let a Gaussian process choose among each particle's possible moves. False gives the
        classic algorithm.
    size : int, default 10 with the guide and 20 without
        The number of particles.
    inertia : float or {"linear", "three-phase", "adaptive", "fuzzy"}, default 0.7298
        The share of its velocity that a particle keeps, or a schedule for it.
    cognitive, social : float, default 1.49618
        The pull towards the particle's own best position, and towards its neighbourhood's.
    constriction : float above 4
        Derive the three coefficients from this φ instead.
    speed_limit : float, default 0.5 without the guide and none with it
        The longest step on one axis, as a share of its range.
    adaptive_speed : bool, default False
        Also limit a step to 2.5 standard deviations of the swarm's velocities.
    boundary : {"clip", "reflect", "random"}, default "clip"
        A particle that leaves the space stops at its edge, bounces back, or lands anywhere.
    topology : {"global", "ring", "nearest", "random"}, default "global"
        Whose best position a particle hears of.
    neighbours : int, default 3
        How many others a particle hears under "nearest" and "random".
    update : {"asynchronous", "synchronous"}, default "asynchronous"
        Whether particles learn of a better position at once, or after the whole swarm has moved.
    start : {"sobol", "uniform"} or a list of positions in the unit cube, default "sobol"
        Where the particles begin.
    start_velocity : {"zero", "uniform"}, default "zero"
        Whether they begin at rest.
    restart_after : int, optional
        Scatter the worse particles again when the best has stalled for this many rounds.
    restart_share : float, default 0.5
        The share of the swarm that a restart scatters.
    target_score : float, optional
        Stop when a score is at least this good.
    patience : int, optional
        Stop after this many trials without a gain.
    min_spread : float, optional
        Stop when the swarm's spread in the unit cube falls below this.

    Examples
    --------
    >>> from tuner import Float, Study, SwarmSettings
    >>> study = Study({"x": Float(0, 1)}, swarm=SwarmSettings(topology="ring", target_score=0.4))
    >>> while trial := study.ask():
    ...     trial = study.tell(trial, trial.params["x"])
    >>> study.stop_reason
    'target_score'
    """

    guide: bool | None = None
    size: int | None = None
    inertia: float | Schedule | None = None
    cognitive: float | None = None
    social: float | None = None
    constriction: float | None = None
    speed_limit: float | None = None
    adaptive_speed: bool | None = None
    boundary: Boundary | None = None
    topology: Topology | None = None
    neighbours: int | None = None
    update: Literal["asynchronous", "synchronous"] | None = None
    start: Literal["sobol", "uniform"] | Sequence[Sequence[float]] | None = None
    start_velocity: Literal["zero", "uniform"] | None = None
    restart_after: int | None = None
    restart_share: float | None = None
    target_score: float | None = None
    patience: int | None = None
    min_spread: float | None = None

    def __post_init__(self) -> None:
        self._given()

    @classmethod
    def of(cls, given: "SwarmLike") -> "SwarmSettings":
        """Return `SwarmSettings` for an instance, a dict of its fields, or None."""
        if given is None or isinstance(given, SwarmSettings):
            return given or cls()
        if not isinstance(given, Mapping):
            raise InputError(f"swarm must be SwarmSettings or a dict of them, not {given!r}.")
        for name in given.keys() - _CHECKS.keys():
            raise unknown_name("swarm setting", name, _CHECKS, list_all=True)
        return cls(**cast(Json, given))

    def rules(self, **defaults: object) -> "SwarmRules":
        """Fill in each unset field from the caller's `defaults`, or else with its usual value."""
        given = self._given()
        is_guided = (defaults | given).get("guide", True)
        usual: Json = {} if is_guided else {"size": 20, "speed_limit": 0.5}
        if isinstance(given.get("start"), list):
            given.setdefault("size", len(given["start"]))
        return SwarmRules(**cast(Json, usual | defaults | given))

    def _given(self) -> Json:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        given: Json = {name: _CHECKS[name](name, v) for name, v in values.items() if v is not None}
        if (phi := given.pop("constriction", None)) is not None:
            if given.keys() & {"inertia", "cognitive", "social"}:
                raise InputError("constriction sets inertia, cognitive and social; give it alone.")
            inertia = 2 / (phi - 2 + math.sqrt(phi * phi - 4 * phi))
            given |= {"inertia": inertia} | dict.fromkeys(
                ["cognitive", "social"], inertia * phi / 2
            )
        if isinstance(given.get("start"), list) and len(given["start"]) > given.get(
            "size", math.inf
        ):
            raise InputError(f"start has more positions than the {given['size']} particles.")
        return given


SwarmLike = SwarmSettings | Mapping[str, object] | None


@dataclass(frozen=True)
class SwarmRules:
    """`SwarmSettings` with every default filled in. A run stores these, as defaults may change."""

    guide: bool = True
    size: int = 10
    inertia: float | Schedule = 0.7298  # Clerc and Kennedy's constriction, with the next two
    cognitive: float = 1.49618
    social: float = 1.49618
    speed_limit: float | None = None
    adaptive_speed: bool = False
    boundary: Boundary = "clip"
    topology: Topology = "global"
    neighbours: int = 3
    update: str = "asynchronous"
    start: str | list[list[float]] = "sobol"
    start_velocity: str = "zero"
    restart_after: int | None = None
    restart_share: float = 0.5
    target_score: float | None = None
    patience: int | None = None
    min_spread: float | None = None

    @property
    def needs_trial_budget(self) -> bool:
        """Whether the inertia follows the share of the trials that is spent."""
        return self.inertia in ("linear", "three-phase")

    @property
    def allows_niches(self) -> bool:
        """Whether niches may be used. They need the guide, and replace any other topology."""
        return self.guide and self.topology == "global"

    def instability(self) -> str | None:
        """Return a warning if the particles' paths will not converge, and otherwise None."""
        w = LOW_INERTIA if isinstance(self.inertia, str) else self.inertia  # where a schedule ends
        pull = self.cognitive + self.social
        limit = 24 * (1 - w * w) / (7 - 5 * w) if abs(w) < 1 else 0
        if 0 < pull < limit:
            return None
        need = f"inertia must lie between -1 and 1, not at {w:g}"
        if limit:
            need = f"at inertia {w:g}, cognitive + social must be in (0, {limit:.3g}), not {pull:g}"
        return f"The swarm's coefficients are outside the stable region: {need}."


def _inertia(name: str, value: object) -> float | str:
    if isinstance(value, str):
        return checks.one_of(name, value, get_args(Schedule))
    return checks.between(name, value, -10, 10)


def _constriction(name: str, value: object) -> float:
    if (phi := checks.between(name, value, 4, 100)) == 4:
        raise InputError("constriction must be above 4; 4.1 is usual.")
    return phi


def _start(name: str, value: object) -> str | list[list[float]]:
    if isinstance(value, str):
        return checks.one_of(name, value, ["sobol", "uniform"])
    rows = cast(Sequence[Sequence[object]], value)
    try:
        positions = [[checks.between("A start", unit, 0, 1) for unit in row] for row in rows]
    except TypeError:
        positions = []
    if not positions:
        raise InputError('start must be "sobol", "uniform" or a list of positions.')
    return positions


_COUNT = partial(checks.whole, least=1, most=10_000)
_CHECKS: dict[str, Callable[[str, object], object]] = {
    "guide": checks.flag,
    "size": _COUNT,
    "inertia": _inertia,
    "cognitive": partial(checks.between, low=0, high=100),
    "social": partial(checks.between, low=0, high=100),
    "constriction": _constriction,
    "speed_limit": partial(checks.between, low=1e-12, high=10),
    "adaptive_speed": checks.flag,
    "boundary": partial(checks.one_of, choices=get_args(Boundary)),
    "topology": partial(checks.one_of, choices=get_args(Topology)),
    "neighbours": partial(checks.whole, least=1, most=100),
    "update": partial(checks.one_of, choices=["asynchronous", "synchronous"]),
    "start": _start,
    "start_velocity": partial(checks.one_of, choices=["zero", "uniform"]),
    "restart_after": partial(checks.whole, least=1),
    "restart_share": partial(checks.between, low=0, high=1),
    "target_score": checks.finite,
    "patience": partial(checks.whole, least=1),
    "min_spread": checks.positive,
}
