"""The default search of `minimize`: three methods that take turns, in the unit cube.

In the order to read them:

    problem.py     what each method sees of the function
    schedule.py    whose turn it is: the start, the restarts and the finish
    gaussian.py    a swarm that learns its step size and its shape, whatever the axes
    flight.py      one such swarm's run: how it meets constraints, and when it is given up
    descent.py     SciPy's quasi-Newton methods, on finite differences
    axes.py        a search along the whole range of one variable at a time
"""
