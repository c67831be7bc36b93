"""Tune LightGBM with pruning by round, and trade its error against the size of its trees."""

import lightgbm
from sklearn.datasets import make_friedman1

from tuner import Float, Int, Study

ROUNDS, EVERY = 100, 5
X, y = make_friedman1(1500, noise=1, random_state=0)


def boost(**params):
    rows = lightgbm.Dataset(X[:1000], y[:1000])
    booster = lightgbm.Booster({"metric": "rmse", "verbose": -1, **params}, rows)
    booster.add_valid(rows.create_valid(X[1000:], y[1000:]), "held")
    for done in range(1, ROUNDS + 1):
        booster.update()
        if done % EVERY == 0:
            yield booster.eval_valid()[0][2]


space = {
    "learning_rate": Float(0.01, 1, log=True),
    "num_leaves": Int(2, 32, log=True),
    "min_data_in_leaf": Int(2, 100, log=True),
}
study = Study(space, direction="minimize", n_trials=25, max_steps=ROUNDS // EVERY, seed=0)
study.optimize(boost)
pruned = sum(trial.status == "pruned" for trial in study.trials)
print(f"error {study.best.score:.3f} with {pruned} trials pruned: {study.best.params}")


def error_and_size(**params):
    *_, error = boost(**params)
    return {"error": error, "leaves": ROUNDS * params["num_leaves"]}


both = Study(space, direction={"error": "minimize", "leaves": "minimize"}, n_trials=20, seed=0)
both.optimize(error_and_size)
for trial in both.front:
    print(f"{trial.scores['error']:.3f} with up to {trial.scores['leaves']:.0f} leaves")
