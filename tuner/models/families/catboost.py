"""CatBoost, where it is installed."""

from tuner.engine.dimensions import Float, Int
from tuner.models.catboost_trees import CatBoostedClassifier, CatBoostedRegressor
from tuner.models.families.family import Family, aliases_of

FAMILY = Family(
    CatBoostedClassifier,
    CatBoostedRegressor,
    "codes",
    {
        "learning_rate": Float(0.03, 0.4, log=True),
        "depth": Int(3, 8),
        "l2_leaf_reg": Float(0.3, 30, log=True),
        "random_strength": Float(0.1, 10, log=True),
    },
    # CatBoost's own choice depends on the rows and rounds, which differ in the final fit.
    fixed={"learning_rate": 0.1},
    untuned=lambda task, rows: {"rounds": 1000, "learning_rate": None},
    seconds=1.0,
    growth=0.7,
    class_cost=0.7,
    aliases=lambda task: aliases_of(rounds="iterations n_estimators", depth="max_depth"),
)
