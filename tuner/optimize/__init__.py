"""`minimize`, and the methods of its default search, which take turns in the unit cube.

In the order to read them:

    minimize.py           the public function, and its choice of a method
    objective.py          what each method sees of the user's function
    hybrid.py             whose turn it is: the start, the restarts and the finish
    ma_es.py              the matrix adaptation evolution strategy, MA-ES
    ma_es_run.py          one run of MA-ES: how it meets constraints, and when it is given up
    local_search.py       SciPy's quasi-Newton methods, on finite differences
    coordinate_search.py  a search along the whole range of one variable at a time
"""
