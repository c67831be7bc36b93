"""`PSOSearchCV`, the scikit-learn estimator that searches parameters with the swarm."""
