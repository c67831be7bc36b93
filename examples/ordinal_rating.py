"""Predict a rating from 1 to 7, where a miss by two steps is far worse than a miss by one.

The data is from the American National Election Studies of 1996, and is in the public domain. It
comes with statsmodels. Each voter rated their own views, from extremely liberal to extremely
conservative.
"""

import pandas as pd
from sklearn.metrics import cohen_kappa_score
from statsmodels.datasets import anes96

import tuner

voters = anes96.load_pandas().data.drop(columns="logpopul").astype(int)
result = tuner.tune(voters, "selfLR", metric="quadratic_kappa", n_trials=3, seed=0, workers=1)
print(result.verdict.sentence)

# The model does not take the likeliest rating. It cuts each row's expected rating into steps.
print("The cut points, counted from 0:", result.model.cut_points_.round(2))
held = result.held_out
print(pd.crosstab(held["truth"], held["prediction"]))
kappa = cohen_kappa_score(held["truth"], held["prediction"], weights="quadratic")
print(f"Kappa is {kappa:.3f} on {len(held)} voters that tuning never saw.")
