"""Predict health claims in proportion to exposure, at a price that rises with chronic disease.

The data is from the RAND Health Insurance Experiment, and is in the public domain. It comes with
statsmodels, and has the visits to a doctor in each of 20,190 person-years.
"""

import numpy as np
import pandas as pd
from statsmodels.datasets import randhie

import tuner

COST_OF_A_CLAIM = 80

# As in an insurer's tables, a row is a class of risk with its years insured and its claims.
people = randhie.load_pandas().data
people["diseases"] = people["disea"].round()
people["coinsurance"] = np.expm1(people["lncoins"]).round()
people["is_limited"] = people["physlm"] > 0.5
people["is_unwell"] = people["hlthf"] + people["hlthp"] > 0
risks = people.groupby(["diseases", "coinsurance", "is_limited", "is_unwell"], as_index=False).agg(
    years=("mdvis", "size"), claims=("mdvis", "sum")
)

result = tuner.tune(
    risks,
    "claims",
    exposure="years",
    metric="poisson",
    increasing=["diseases"],
    n_trials=3,
    seed=0,
    workers=1,
)
print(result.verdict.sentence)

# The claims that are expected in one year give the price of a policy.
policy = {"coinsurance": 25, "is_limited": False, "is_unwell": False, "years": 1}
quotes = pd.DataFrame({"diseases": range(0, 41, 5), **policy})
prices = COST_OF_A_CLAIM * result.model.predict(quotes)
print(quotes.assign(price=prices.round()))
