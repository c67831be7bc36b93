"""The sampler: a particle swarm in the unit cube.

Read the modules in this order:

    velocity.py    the velocity rule, and the speed limit
    bounds.py      what happens at the edge of the cube: clip, reflect or re-enter
    topology.py    whose best a particle hears: global, ring, nearest or random
    inertia.py     schedules for the inertia weight
    particles.py   positions, velocities and personal bests, and one update; restarts and stop rules
    classic.py     the textbook algorithm, which is the "classic" method of `minimize`
    sampler.py     one step for each trial of a study, in `Swarm._steps`
    pareto.py      the same for several objectives, with leaders from the front
    niches/        the same for a list of spaces with a portfolio, with a leader in each space
    guide/         a Gaussian process that chooses among a particle's possible moves
    learning/      starts, leaders and a prior for the guide, from earlier studies

Beside them are `penalty.py` for constraints, `diversity.py` for the spread, and `diagnosis.py`. The
defaults of w, c1 and c2, and the constriction factor, are in `tuner.engine.settings`.
"""
