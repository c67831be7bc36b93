"""Choose whom to offer a care plan, when few people need one and missing them is dear.

The data is from the RAND Health Insurance Experiment, and is in the public domain. It comes with
statsmodels. The costs are made up.
"""

import numpy as np
from statsmodels.datasets import randhie

import tuner

MISSED, NEEDLESS_PLAN = 3000, 100

people = randhie.load_pandas().data
people["use"] = np.where(people.pop("mdvis") >= 12, "heavy", "light")  # visits in a year

# The outer key is the truth, and the inner key is what it is taken for.
costs = {"heavy": {"light": MISSED}, "light": {"heavy": NEEDLESS_PLAN}}
result = tuner.tune(people, "use", costs=costs, model="linear", n_trials=3, seed=0, workers=1)
print(result.verdict.sentence)

held = result.held_out
is_heavy, is_offered = held["truth"] == "heavy", held["probability_heavy"] >= 0.5
cost_at_half = np.mean(MISSED * (is_heavy & ~is_offered) + NEEDLESS_PLAN * (is_offered & ~is_heavy))
print(f"Offer a plan from a probability of {result.model.threshold_:.3f}.")
print(f"The mean cost is {result.verdict.tuned:.1f}, and {cost_at_half:.1f} at a threshold of 0.5.")

offered = people[result.model.predict(people) == "heavy"]
print("The reasons for the first offer:", result.model.explain(offered[:1]).round(3), sep="\n")
