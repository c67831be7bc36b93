"""Forecast three months ahead with `PSOSearchCV`, since `tuner.tune` makes no lags of its own.

The data is the monthly temperature of the Pacific off Peru, from NOAA, and is in the public domain.
It comes with statsmodels.
"""

import pandas as pd
from sklearn.model_selection import TimeSeriesSplit
from sklearn.svm import SVR
from statsmodels.datasets import elnino

from tuner import Float, PSOSearchCV

AHEAD, TEST_MONTHS = 3, 120

degrees = pd.Series(elnino.load_pandas().data.drop(columns="YEAR").to_numpy().ravel())

# No lag is shorter than the forecast, and each split leaves that gap too, so nothing sees ahead.
X = pd.DataFrame({f"lag_{lag}": degrees.shift(lag) for lag in range(AHEAD, 16)}).dropna()
past, future = X[: -TEST_MONTHS - AHEAD], X[-TEST_MONTHS:]
search = PSOSearchCV(
    SVR(),
    {"C": Float(0.1, 30, log=True), "gamma": Float(0.001, 0.1, log=True)},
    n_iter=10,
    cv=TimeSeriesSplit(3, gap=AHEAD),
    scoring="neg_mean_absolute_error",
    random_state=0,
).fit(past, degrees[past.index])

error = -search.score(future, degrees[future.index])
naive_error = (future["lag_12"] - degrees[future.index]).abs().mean()
print(f"The mean error is {error:.2f} °C, and {naive_error:.2f} °C for last year's value.")
