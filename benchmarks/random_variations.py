"""The `tuner` command with no swarm: after the same first trials, it varies the leaders at random.

The families' shares of the time, the racing and the blend stay, so only the moves differ.
"""

from collections.abc import Iterator
from unittest import mock

import numpy as np

from tuner.cli.main import main
from tuner.engine.arrays import Array
from tuner.engine.values import Params
from tuner.swarm.niches.niche import Niche
from tuner.swarm.niches.sampler import NichedSwarm

_REACH, _REDRAWN = 0.15, 0.2
"""A step's deviation as a share of each range, and the chance that a category is drawn afresh."""


def _variations(
    swarm: NichedSwarm,
    niche: Niche,
    number: int,
    here: Array,
    velocity: Array,
    fidelity: Params,
    rng: np.random.Generator,
) -> Iterator[Array]:
    assert niche.leader
    leader, shape = np.array(niche.leader.position), (20, len(here))
    nudged = (leader + _REACH * rng.standard_normal(shape)).clip(0, 1)
    redrawn = np.where(rng.random(shape) < _REDRAWN, rng.random(shape), leader)
    yield np.where(niche.axes, np.where(swarm._space.is_ordered, nudged, redrawn), leader)


if __name__ == "__main__":
    with mock.patch.object(NichedSwarm, "_moves", _variations):
        main()
