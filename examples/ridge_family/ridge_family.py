"""Ridge regression as a model family, which `pyproject.toml` offers under the name `ridge`."""

from sklearn.linear_model import Ridge, RidgeClassifier

from tuner import Family, Float

RIDGE = Family(
    classifier=RidgeClassifier,
    regressor=Ridge,
    needs="scaled",
    space={"alpha": Float(0.001, 1000, log=True)},
    joins_auto=True,
)
