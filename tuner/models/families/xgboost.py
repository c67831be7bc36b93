"""XGBoost, where it is installed."""

from tuner.engine.dimensions import Float, Int
from tuner.models.families.family import Family, aliases_of
from tuner.models.xgboost_trees import XGBoostClassifier, XGBoostRegressor

FAMILY = Family(
    XGBoostClassifier,
    XGBoostRegressor,
    "codes",
    {
        "learning_rate": Float(0.02, 0.4, log=True),
        "max_depth": Int(2, 12, log=True),
        "min_child_weight": Float(0.05, 30, log=True),
        "reg_lambda": Float(0.01, 100, log=True),
        "subsample": Float(0.6, 1),
        "colsample_bytree": Float(0.3, 1),
    },
    untuned=lambda task, rows: {"rounds": 100},
    seconds=0.25,
    growth=0.8,
    class_cost=0.7,
    aliases=lambda task: aliases_of(rounds="n_estimators num_boost_round", learning_rate="eta"),
)
