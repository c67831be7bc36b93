"""`PSOSearchCV`: scikit-learn's door to the run loop."""
