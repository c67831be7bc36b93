"""Let a guided study choose the coefficients of the classic swarm."""

import numpy as np
from scipy.optimize import rosen

from tuner import Float, Study, SwarmSettings, minimize


def cost(**coefficients):
    """The mean number of digits by which the swarm misses Rosenbrock's minimum."""
    swarm = SwarmSettings(**coefficients)
    options = {"method": "classic", "swarm": swarm, "max_evals": 2000, "vectorized": True}
    runs = [
        minimize(lambda x: rosen(x.T), [(-5, 5)] * 4, seed=seed, **options) for seed in range(5)
    ]
    return np.mean([np.log10(run.fun) for run in runs])


def instability(params):
    """Above zero where the particles' paths would not converge."""
    w = params["inertia"]
    return params["cognitive"] + params["social"] - 24 * (1 - w**2) / (7 - 5 * w)


space = {"inertia": Float(0.1, 0.9), "cognitive": Float(0.1, 2), "social": Float(0.1, 2)}
usual = {"inertia": 0.7298, "cognitive": 1.49618, "social": 1.49618}
study = Study(
    space, direction="minimize", n_trials=30, seed=0, penalty=instability, warm_start=[usual]
)
while trial := study.ask():
    if trial.violation:
        study.tell(trial, error="unstable")
    else:
        study.tell(trial, cost(**trial.params))
print(f"usual: {study.trials[0].score:.2f}; best: {study.best.score:.2f} with {study.best.params}")
