"""A generalised linear model for counts and amounts, in which each column is a factor."""

from sklearn.linear_model import TweedieRegressor

from tuner.engine.dimensions import Float
from tuner.models.families.family import Family, splines

FAMILY = Family(
    regressor=TweedieRegressor,
    needs="linear",
    space=lambda shape: splines(shape) | {"alpha": Float(1e-5, 1, log=True)},
    fixed={"link": "log", "max_iter": 200, "alpha": 1e-3},
    for_loss=lambda loss: {"power": loss.parameter} if loss.name == "deviance" else {},
    scales_target=True,
    centres_target=False,
    seconds=0.06,
)
