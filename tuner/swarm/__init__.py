"""The sampler: a particle swarm in the unit cube.

In the order to read them:

    velocity.py    the velocity rule, and the speed limit
    bounds.py      what happens at the edge of the cube: clip, reflect or re-enter
    topology.py    whose best a particle hears: global, ring, nearest or random
    inertia.py     schedules for the inertia weight
    particles.py   positions, velocities and personal bests, and one update of them
    classic.py     the textbook algorithm, which `minimize` runs
    sampler.py     the same steps, one trial at a time, for a study
    guide/         a Gaussian process that chooses among a particle's possible moves
"""
