"""`minimize`, and the methods that its default search combines.

All methods work on positions in the unit cube. Read the modules in this order:

    minimize.py           the public function, and its choice of a method
    function.py           the user's function on the unit cube, its budget and the best solution
    hybrid.py             the default search, which gives turns to the three methods below
    ma_es.py              the matrix adaptation evolution strategy (MA-ES), by ask and tell
    local_search.py       SLSQP and L-BFGS-B on finite differences
    coordinate_search.py  a global line search along one variable at a time
"""
