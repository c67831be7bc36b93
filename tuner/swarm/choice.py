"""The choice of a sampler for a plan."""

from tuner.engine.history import History
from tuner.engine.plan import Plan
from tuner.swarm.niches.sampler import NichedSwarm
from tuner.swarm.pareto import ParetoSwarm
from tuner.swarm.sampler import Swarm


def sampler_for(plan: Plan, history: History) -> Swarm:
    """Return the kind of swarm that the plan's objectives and portfolio call for."""
    if len(plan.objectives) > 1:
        return ParetoSwarm(plan, history)
    has_niches = plan.portfolio and plan.swarm.allows_niches
    return (NichedSwarm if has_niches else Swarm)(plan, history)
