"""A table in, a model and a verdict out, with no database.

prepare.py    checks the table and the settings, and decides what they leave open
sizes.py      how many rows and folds the time allows
planning.py   the families, their spaces and the first trials
problem.py    the result of that: columns, target and splits
run.py        searches, on the evaluator in work.py, and then delivers
library.py    keeps the trials' out-of-fold predictions
selection.py  chooses the blend from those
deliver.py    delivers that within the time budget, by the next four files
workload.py   which fits it calls for, and from each trial's pace.py how long they take
fitting.py    makes them on as many rows as it can, in the order of schedule.py
assembly.py   makes one model of them
judge.py      makes the fits for the verdict, with contest_calls.py and dummy.py
findings.py   what else its rows show: importance.py, mistakes.py, and a comparison
renewal.py    starts from an earlier job, which is a finished.py
report.py     says what came of it
"""
