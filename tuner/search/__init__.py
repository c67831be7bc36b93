"""`PSOSearchCV`: the run loop as a scikit-learn estimator."""
