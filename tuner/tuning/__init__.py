"""A table in, a model and a verdict out, with no database.

prepare.py    checks the table and the settings, and decides what they leave open
problem.py    the result of that: columns, target and splits
run.py        searches, on the evaluator in work.py, and then delivers
deliver.py    makes the final fits within the time budget
judge.py      makes the fits for the verdict
report.py     says what came of it
"""
