"""Store one of everything with a released commit, and note what that commit makes of it.

    python tests/released/make.py COMMIT FOLDER

It needs git, this repository's history and, for the dump, Postgres. The script starts itself again
with the release's code in front, and then runs `store_COMMIT.py` from this folder.
"""

import gzip
import io
import json
import os
import pickle
import platform
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import warnings
from contextlib import closing
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def versions():
    """What the pickles, and the digest of a stored search, depend on."""
    libraries = {name: version(name) for name in ("joblib", "numpy", "pandas", "scipy")}
    minor = {
        name: ".".join(number.split(".")[:2])
        for name, number in (libraries | {"python": platform.python_version()}).items()
    }
    return minor | {"scikit-learn": version("scikit-learn")}


def save_pickles(folder):
    from tests.released.common import IRIS, SPACE, drive, search
    from tuner import Study

    fitted, study = search().fit(*IRIS), drive(Study(SPACE, n_trials=9, seed=0), 5)
    (folder / "search.pickle").write_bytes(pickle.dumps(fitted))
    (folder / "study.pickle").write_bytes(pickle.dumps(study))
    return {
        "best_params": fitted.best_params_,
        "best_score": fitted.best_score_,
        "status": list(fitted.cv_results_["status"]),
        "predictions": fitted.predict(IRIS[0]).tolist(),
        "study_xs": [trial.params["x"] for trial in drive(study, 4).trials],
    }


def make(commit, folder, scratch):
    import joblib
    import pandas as pd

    from tests.released import common
    from tests.support.postgres import Postgres, find_programs

    def filled(target):
        token = release.fill(target, folder)
        common.end_leases(target)
        http = common.service(target, token)
        return http, common.contents(http, folder) | {"token": token}

    release = import_module(f"tests.released.store_{commit}")
    warnings.simplefilter("ignore")
    socket.gethostname = lambda: "example"  # it is stored as part of a job's owner
    common.write_tables(folder)
    release.save_models(folder, scratch)
    rows = pd.read_csv(folder / "shop.csv")[-20:]
    models = {
        path.name: common.answers(joblib.load(path), rows) for path in folder.glob("*.joblib")
    }
    expected = {"models": models, "pickles": save_pickles(folder)}

    live = scratch / "live.db"
    http, expected["sqlite"] = filled(live)
    with closing(sqlite3.connect(live)) as connection:
        connection.execute("VACUUM INTO ?", [str(scratch / "copy.db")])
    (folder / "sqlite.db.gz").write_bytes(gzip.compress((scratch / "copy.db").read_bytes()))
    common.go_on(http, live)
    expected["resumed"] = common.contents(http, folder)

    if programs := find_programs():
        server = Postgres(programs)
        try:
            url = server.new_database()
            expected["postgres"] = filled(url)[1]
            dump = subprocess.check_output(["pg_dump", "--no-owner", "--inserts", url])
        finally:
            server.remove()
        # Commands for psql, which differ between its versions, are not part of the data.
        lines = [line for line in dump.splitlines() if not line.startswith(b"\\")]
        (folder / "postgres.sql.gz").write_bytes(gzip.compress(b"\n".join(lines)))
    (folder / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
    (folder / "versions.json").write_text(json.dumps(versions(), indent=2) + "\n")


def make_with(commit, folder):
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(scratch, filter="data")
        for package in ("api", "migrations"):  # as they are installed
            shutil.move(Path(scratch, package), Path(scratch, "tuner"))
        shutil.rmtree(Path(scratch, "tests"))  # so that today's are found
        command = [sys.executable, __file__, "--with-this-code", commit, folder.resolve()]
        environment = os.environ | {
            "PYTHONPATH": f"{scratch}{os.pathsep}{ROOT}",
            "OMP_NUM_THREADS": "1",
        }
        subprocess.run(command, cwd=scratch, env=environment, check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--with-this-code":
        make(sys.argv[2], Path(sys.argv[3]), Path.cwd())
    else:
        make_with(sys.argv[1], Path(sys.argv[2]))
