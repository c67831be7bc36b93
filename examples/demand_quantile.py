"""Predict a level that demand stays under nine months in ten, and test it on a later year.

The data is the monthly sales of homes in 46 Texan cities, from the Real Estate Center at Texas A&M
University. It comes with plotnine, under the MIT licence.
"""

from plotnine.data import txhousing

import tuner

# Each row has only what was known a month before.
by_city = txhousing.groupby("city", observed=True)["sales"]
months = txhousing[["city", "year", "month", "sales"]].assign(
    last_month=by_city.shift(1), last_year=by_city.shift(12)
)
months = months.dropna()
past, test_year = months.query("year < 2014"), months.query("year == 2014")

# Recent sales already give the market's level. With the year, a model would extend old trends.
result = tuner.tune(
    past,
    "sales",
    metric="pinball:0.9",
    test=test_year,
    drop=["year"],
    n_trials=3,
    seed=0,
    workers=1,
)
print(result.verdict.sentence)

held = result.held_out
coverage = (held["truth"] <= held["prediction"]).mean()
print(f"In 2014, sales stayed within the prediction in {coverage:.1%} of {len(held)} rows.")
