"""What a user may set about the swarm."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from tuner.engine import checks
from tuner.errors import InputError, unknown_name


@dataclass(frozen=True, kw_only=True)
class SwarmSettings:
    """How the swarm moves. A setting left as None keeps its default.

    Parameters
    ----------
    guide : bool, default True
        Let a Gaussian process choose among each particle's possible moves. False gives the
        classic algorithm.
    size : int, default 10 with the guide and 20 without
        The number of particles.
    inertia : float, default 0.7298
        The share of its velocity that a particle keeps.
    cognitive, social : float, default 1.49618
        The pull towards the particle's own best position, and towards the swarm's.
    speed_limit : float, default 0.5
        The longest step on one axis, as a share of its range.
    """

    guide: bool | None = None
    size: int | None = None
    inertia: float | None = None
    cognitive: float | None = None
    social: float | None = None
    speed_limit: float | None = None

    def __post_init__(self) -> None:
        if self.guide is not None and not isinstance(self.guide, bool):
            raise InputError(f"guide must be true or false, not {self.guide!r}.")
        if self.size is not None:
            checks.whole("size", self.size, least=1, most=10_000)
        if self.speed_limit is not None:
            checks.positive("speed_limit", self.speed_limit)
        for name in ("inertia", "cognitive", "social"):
            if getattr(self, name) is not None:
                checks.finite(name, getattr(self, name))

    @classmethod
    def of(cls, given: "SwarmSettings | Mapping[str, Any] | None") -> "SwarmSettings":
        """Settings from themselves, their JSON form or nothing."""
        if given is None or isinstance(given, SwarmSettings):
            return given or cls()
        if not isinstance(given, Mapping):
            raise InputError(f"swarm must be SwarmSettings or a dict of them, not {given!r}.")
        known = [field.name for field in fields(cls)]
        for name in given.keys() - known:
            raise unknown_name("swarm setting", name, known)
        return cls(**given)

    def rules(self) -> "SwarmRules":
        given = {name: value for name, value in asdict(self).items() if value is not None}
        size = given.pop("size", 10 if given.get("guide", True) else 20)
        return SwarmRules(size=int(size), **given)


@dataclass(frozen=True)
class SwarmRules:
    """`SwarmSettings` with every default filled in. A run stores these, so it outlives defaults."""

    size: int
    guide: bool = True
    inertia: float = 0.7298
    cognitive: float = 1.49618
    social: float = 1.49618
    speed_limit: float = 0.5
