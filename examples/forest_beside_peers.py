"""Tune a random forest by grid, random and swarm search, each with at most 135 fits."""

import numpy as np
from scipy.stats import randint, uniform
from sklearn.datasets import load_diabetes
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV

from tuner import PSOSearchCV

FOLDS, FITS = 5, 135

X, y = load_diabetes(return_X_y=True)
forest = RandomForestRegressor(n_estimators=15, random_state=0)
grid = {"max_features": [0.1, 0.5, 1.0], "min_samples_leaf": [1, 15, 30], "max_depth": [2, 7, 12]}
ranges = {
    "max_features": uniform(0.1, 0.9),
    "min_samples_leaf": randint(1, 31),
    "max_depth": randint(2, 13),
}

searches = {
    "grid": GridSearchCV(forest, grid),
    "random": RandomizedSearchCV(forest, ranges, n_iter=FITS // FOLDS, random_state=0),
    # Racing stops most trials early, so the same fits pay for more of them.
    "swarm": PSOSearchCV(forest, ranges, n_iter=60, random_state=0),
}
for name, search in searches.items():
    results = search.set_params(cv=FOLDS, refit=False).fit(X, y).cv_results_
    fits = np.cumsum(sum(~np.isnan(results[f"split{k}_test_score"]) for k in range(FOLDS)))
    scores = results["mean_test_score"][fits <= FITS]
    print(f"{name:>6}: R² {np.nanmax(scores):.4f} after {len(scores)} trials")
