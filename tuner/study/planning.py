"""The conversion of a user's arguments to a `Plan`, or to the request for one."""

import secrets
import sys
import warnings
from collections.abc import Sequence
from typing import cast

from tuner.engine.earlier import MOST_EARLIER_STUDIES
from tuner.engine.objectives import Directions
from tuner.engine.plan import Plan
from tuner.engine.settings import SwarmLike, SwarmSettings
from tuner.engine.space import Space, SpaceLike
from tuner.engine.values import Json
from tuner.errors import InputError, blaming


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


def listed_studies(learn_from: object) -> list[object]:
    """Check that `learn_from` is a list of no more than the limit, or None for an empty one."""
    if not isinstance(learn_from, list | tuple | None):
        raise InputError(f"learn_from must be a list of earlier studies, not {learn_from!r}.")
    if len(studies := list(learn_from or [])) > MOST_EARLIER_STUDIES:
        raise InputError(
            f"learn_from has {len(studies)} studies, and the limit is {MOST_EARLIER_STUDIES}."
        )
    return studies


def hint_at_learning(job_ids: Sequence[int], has_begun: bool) -> None:
    """Print one line if a stored study that has not begun could learn from these jobs."""
    if job_ids and not has_begun:
        print(
            "Hint: a study with these parameters could learn from earlier ones, with "
            f"learn_from={list(job_ids)} or --learn-from.",
            file=sys.stderr,
        )


def warn_if_unstable(plan: Plan, stacklevel: int) -> None:
    """Warn if the swarm will not converge. `stacklevel` is counted from the caller."""
    if instability := plan.swarm.instability():
        warnings.warn(instability, stacklevel=stacklevel + 1)
