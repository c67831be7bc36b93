"""The same small job, for tests that break it in different ways."""

from functools import cache

from tests.support import PENGUINS, repeatable
from tests.support.processes import tuner
from tuner import tune
from tuner.tuning.report import TrialView

# It never ends before a test has broken it. The test then finishes it where it stands.
JOB = {"target": "species", "model": "tree", "n_trials": 100_000, "seed": 0}
OPTIONS = ["--target", "species", "--model", "tree", "--trials", 100_000, "--seed", 0]


def trials_of(result):
    return repeatable(TrialView.of(trial).model_dump(mode="json") for trial in result.study.trials)


@cache
def _unbroken(n_trials):
    return trials_of(tune(PENGUINS, **JOB | {"n_trials": n_trials}, workers=1, progress=False))


def unbroken_trials(count):
    """A budget changes no trial, so a few runs serve every count."""
    return _unbroken(50 * -(-count // 50))[:count]


def assert_unbroken(db, at_least, job=1):
    trials = stored_trials(db, job)
    assert len(trials) >= at_least
    assert trials == unbroken_trials(len(trials))


def stored_trials(db, job=1):
    return repeatable(tuner("trials", job, "--db", db, "--json").json["items"])


def trials_done(db):
    return sum(job["trials_done"] for job in tuner("jobs", "--db", db, "--json").json["items"])
