"""The same small job, for tests that break it in different ways."""

import tempfile
from functools import cache
from pathlib import Path

from tests.support import PENGUINS, repeatable
from tests.support.processes import tuner

# Long enough that a test can break it several times before it ends.
JOB = {"target": "species", "model": "tree", "n_trials": 180, "seed": 0}
OPTIONS = ["--target", "species", "--model", "tree", "--trials", 180, "--seed", 0]


@cache
def unbroken_trials():
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "unbroken.db"
        assert tuner("tune", PENGUINS, *OPTIONS, "--workers", 1, "--db", db).code == 0
        return stored_trials(db)


def stored_trials(db, job=1):
    return repeatable(tuner("trials", job, "--db", db, "--json").json["items"])


def trials_done(db):
    return sum(job["trials_done"] for job in tuner("jobs", "--db", db, "--json").json["items"])
