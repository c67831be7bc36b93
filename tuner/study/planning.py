"""The conversion of a user's arguments to a `Plan`, or to the request for one."""

import secrets
import warnings
from typing import cast

from tuner.engine.objectives import Directions
from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmLike, SwarmSettings
from tuner.engine.space import Space, SpaceLike
from tuner.engine.values import Json
from tuner.errors import blaming


def chosen_seed(given: int | None) -> int:
    """Return the given seed, or a random one if it is None."""
    return secrets.randbelow(2**31) if given is None else given


def make_plan(
    space: Space | SpaceLike,
    *,
    direction: Directions = "maximize",
    seed: int | None = None,
    swarm: SwarmLike = None,
    swarm_defaults: Json | None = None,
    **others: object,
) -> Plan:
    """Check a user's arguments, and return a plan with its seed and swarm settings decided.

    The `others` are further fields of `Plan`, which checks them itself.
    """
    with blaming("swarm"):
        rules = SwarmSettings.of(swarm).rules(**swarm_defaults or {})
    space = space if isinstance(space, Space) else Space(space)
    return Plan(space, direction, chosen_seed(seed), rules, **cast(Json, others))


def as_request(options: Json) -> Json:
    """Convert Python keywords to a job's JSON fields, leaving out those that are None."""
    request = {name: value for name, value in options.items() if value is not None}
    if "space" in request:
        request["space"] = Space(request["space"]).to_json()
    if "swarm" in request:
        request["swarm"] = vars(SwarmSettings.of(request["swarm"]))
    return request


def warn_if_unstable(plan: Plan, stacklevel: int) -> None:
    """Warn if the swarm will not converge. `stacklevel` is counted from the caller."""
    if instability := plan.swarm.instability():
        warnings.warn(instability, stacklevel=stacklevel + 1)
