"""The conversion of a user's arguments to a `Plan`, or to the request for one."""

import secrets
import warnings
from collections.abc import Sequence

from tuner.engine.objectives import Directions
from tuner.engine.plan import Penalty, Plan, Repair
from tuner.engine.settings import SwarmLike, SwarmSettings
from tuner.engine.space import Space, SpaceLike
from tuner.engine.values import Json, Params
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
    n_trials: int | None = None,
    time_budget: float | None = None,
    window: int | None = None,
    warm_start: Sequence[Params] = (),
    repair: Repair | None = None,
    penalty: Penalty | None = None,
    portfolio: Sequence[Params] = (),
    fidelity: str | None = None,
    max_steps: int | None = None,
) -> Plan:
    """Check a user's arguments, and return a plan with its seed and swarm settings decided."""
    with blaming("swarm"):
        rules = SwarmSettings.of(swarm).rules(**swarm_defaults or {})
    return Plan(
        space=space if isinstance(space, Space) else Space(space),
        direction=direction,
        seed=chosen_seed(seed),
        swarm=rules,
        n_trials=n_trials,
        time_budget=time_budget,
        window=window,
        warm_start=warm_start,
        repair=repair,
        penalty=penalty,
        portfolio=portfolio,
        fidelity=fidelity,
        max_steps=max_steps,
    )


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
