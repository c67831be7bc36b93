"""Which kind of swarm a plan gets."""

from tuner.engine.history import History
from tuner.engine.plan import Plan
from tuner.swarm.niches import NichedSwarm
from tuner.swarm.pareto import ParetoSwarm
from tuner.swarm.sampler import Swarm


def sampler_for(plan: Plan, history: History) -> Swarm:
    if len(plan.objectives) > 1:
        return ParetoSwarm(plan, history)
    has_niches = plan.portfolio and plan.swarm.allows_niches
    return (NichedSwarm if has_niches else Swarm)(plan, history)
