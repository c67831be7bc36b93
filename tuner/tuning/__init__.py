"""A table goes in, and a model and its verdict come out, with no database.

`job.py` reads top to bottom. It takes these steps, each a function in a file of its own:

    prepare.py     the rows, the task, the metric and the splits
    search.py      trials, with their out-of-fold predictions
    select.py      the blend
    plan_fits.py   the fits for the verdict and for the model
    run_fits.py    those fits, within the time that is left
    assemble.py    the model, calibrated
    evaluate.py    the verdict, importance, errors and intervals

`preparation/` and `evaluation/` have the parts of the first and the last step. `fitting.py` is what
a worker does, and `report.py` says what came of a job.
"""
