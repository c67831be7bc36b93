"""Each feature through each interface, beside what a user would otherwise call.

The two sides run in turn, and each figure is the median of its repeats.
"""

import sqlite3
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import httpx
import joblib
import numpy as np
import optuna
import pandas as pd
from scipy.optimize import differential_evolution

from benchmarks import harness, peers, servers
from benchmarks.commands import TUNER, orders, run
from benchmarks.steps import SPACE, objective
from tuner import Client, Study, minimize, tune
from tuner.tables.options import ReadingOptions
from tuner.tables.reading.grid import Source
from tuner.tables.table import read_table

Action = Callable[[], object]
Pair = tuple[str, Action, str, Action]
"""An interface and our call through it; then the peer's name and its call."""

_SECONDS_FOR_A_PAIR, _MOST_REPEATS = 4, 200
_TRIALS = 8
_SCRIPT = """
import joblib, pandas
table = pandas.read_csv("table.csv")
model = joblib.load("model.joblib")
table.join(pandas.DataFrame(model.predict_proba(table))).to_csv("theirs.csv")
"""
_ONE_TRIAL = """
import lightgbm, pandas, sklearn.model_selection
X = pandas.read_csv("table.csv")
y = X.pop("y")
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
sklearn.model_selection.cross_val_score(lightgbm.LGBMClassifier(verbose=-1), X, y)
"""


@dataclass
class Bench:
    """A table of one size, a service, and what is made from them when it is first needed."""

    folder: Path
    url: str
    rows: int

    def __post_init__(self) -> None:
        self.file, self.db = self.folder / "table.csv", self.folder / "tuner.db"
        self.frame = orders(self.rows)
        self.frame.to_csv(self.file, index=False)
        self.client, self.http = Client(self.url), httpx.Client(base_url=self.url, timeout=600)
        self.trials = max(10, self.rows // 100)

    @cached_property
    def job(self) -> int:
        self.tuner("tune", self.file, *self.options, "--output", "model.joblib")()
        return int(self.client.jobs()[0]["id"])

    @property
    def options(self) -> list[object]:
        return ["--target", "y", "--trials", _TRIALS, "--seed", 0, "--folds", 2]

    def tuner(self, *words: object) -> Action:
        return partial(run, *TUNER, *words, folder=self.folder)

    def python(self, code: str) -> Action:
        return partial(run, sys.executable, "-c", code, folder=self.folder)

    def get(self, path: str) -> Action:
        return lambda: self.http.get(f"/api/v1{path}").raise_for_status()


def reading(bench: Bench) -> Iterator[Pair]:
    pandas = "pandas.read_csv", partial(pd.read_csv, bench.file)
    yield "Python", lambda: read_table(Source(bench.file.read_bytes(), ReadingOptions())), *pandas
    script = bench.python("import pandas; pandas.read_csv('table.csv').describe(include='all')")
    yield "tuner inspect", bench.tuner("inspect", bench.file), "a pandas script", script
    yield "REST, stored", partial(bench.client.upload, bench.file), *pandas


def first_trial(bench: Bench) -> Iterator[Pair]:
    numbers = count()

    def until_a_trial_is_stored() -> None:
        db = bench.folder / f"first-{next(numbers)}.db"
        command = [*TUNER, "tune", str(bench.file), "--target", "y", "--seed", "0", "--db", str(db)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not _has_a_trial(db) and process.poll() is None:
                time.sleep(0.02)
            process.kill()

    imports = bench.python("import sklearn, pandas")
    yield "tuner tune", until_a_trial_is_stored, "importing scikit-learn and pandas", imports
    script = bench.python(_ONE_TRIAL)
    yield "tuner tune", until_a_trial_is_stored, "a script that cross-validates LightGBM", script


def _has_a_trial(db: Path) -> bool:
    with suppress(sqlite3.Error), closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as link:
        return bool(link.execute("SELECT max(trials_done) FROM tuner_jobs").fetchone()[0])
    return False


def tuning(bench: Bench) -> Iterator[Pair]:
    """A whole job, with its verdict. The peer fits as many settings on as many folds."""
    from lightgbm import LGBMClassifier
    from scipy.stats import loguniform, randint
    from sklearn.model_selection import RandomizedSearchCV

    X = bench.frame.drop(columns="y")
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    space = {"learning_rate": loguniform(0.02, 0.3), "num_leaves": randint(4, 64)}
    boosting = LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1)
    search = RandomizedSearchCV(boosting, space, n_iter=_TRIALS, cv=2, n_jobs=-1, random_state=0)
    peer = "RandomizedSearchCV", partial(search.fit, X, bench.frame["y"])
    job = {"model": "boosting", "n_trials": _TRIALS, "seed": 0, "folds": 2}
    client, dataset = bench.client, bench.client.upload(bench.file)["id"]
    yield "Python", lambda: tune(bench.frame, "y", progress=False, **job), *peer  # type: ignore[arg-type]
    yield (
        "tuner tune",
        bench.tuner("tune", bench.file, *bench.options, "--model", "boosting"),
        *peer,
    )
    yield "REST", lambda: client.wait(client.tune(dataset, "y", **job)["id"]), *peer


def one_row(bench: Bench) -> Iterator[Pair]:
    path, model = f"/api/v1/jobs/{bench.job}/predict", joblib.load(bench.folder / "model.joblib")
    row = bench.frame.dropna()[:1]
    body = {"rows": row.to_dict("records")}
    bare = "its bare pipeline_", partial(model.pipeline_.predict_proba, model.typed(row))
    yield "Python", partial(model.predict_proba, row), *bare
    yield "REST", lambda: bench.http.post(path, json=body).raise_for_status(), *bare


def all_rows(bench: Bench) -> Iterator[Pair]:
    job, model = bench.job, joblib.load(bench.folder / "model.joblib")
    bare = "its bare pipeline_", partial(model.pipeline_.predict_proba, model.typed(bench.frame))
    yield "Python", partial(model.predict_proba, bench.frame), *bare
    predict = bench.tuner("predict", job, bench.file, "--output", "ours.csv")
    yield "tuner predict", predict, "a pandas script", bench.python(_SCRIPT)
    yield "REST, a file", partial(bench.client.predict, job, bench.file), *bare


def looking(bench: Bench) -> Iterator[Pair]:
    job = bench.job
    imports = "importing SQLAlchemy and Typer", bench.python("import sqlalchemy, typer")
    yield "tuner jobs", bench.tuner("jobs"), *imports
    yield "tuner show", bench.tuner("show", job), *imports
    yield "tuner jobs --server", bench.tuner("jobs", "--server", bench.url), *imports
    yield (
        "REST, a job",
        bench.get(f"/jobs/{job}"),
        "the health check",
        partial(bench.http.get, "/healthz"),
    )


def shipping(bench: Bench) -> Iterator[Pair]:
    job = bench.job
    load = (
        "a script that loads the model",
        bench.python("import joblib; joblib.load('model.joblib')"),
    )
    yield "tuner model", bench.tuner("model", job, "--output", "copy.joblib"), *load
    yield "tuner publish", bench.tuner("publish", job, "live"), *load
    yield "tuner code", bench.tuner("code", job, "--output", "train.py"), *load
    yield "tuner report", bench.tuner("report", job), *load
    for name in ("code", "report"):
        yield f"REST, {name}", bench.get(f"/jobs/{job}/{name}"), *load


def history(bench: Bench) -> Iterator[Pair]:
    job = servers.fill(str(bench.db), bench.trials)
    peer_db = f"sqlite:///{bench.folder}/history.db"
    servers.fill_optuna(peer_db, bench.trials)

    def theirs() -> None:
        optuna.load_study(study_name=None, storage=peer_db).trials_dataframe().to_csv()

    peer = "Optuna's trials_dataframe", theirs
    yield "Python", lambda: Study.load(bench.db, job).to_frame().to_csv(), *peer
    script = f"import optuna; optuna.load_study(study_name=None, storage={peer_db!r})"
    export = bench.python(f"{script}.trials_dataframe().to_csv('theirs.csv')")
    yield (
        "tuner trials",
        bench.tuner("trials", job, "--output", "trials.csv"),
        "an Optuna script",
        export,
    )
    yield "REST", bench.get(f"/jobs/{job}/trials.csv"), *peer


def studies(bench: Bench) -> Iterator[Pair]:
    trials, numbers = max(10, bench.trials // 10), count()

    def ours(start: Callable[..., Study]) -> None:
        study = start(SPACE, n_trials=trials)
        while trial := study.ask():
            study.tell(trial, objective(trial.params))

    def theirs() -> None:
        study = peers.optuna_study("TPE", 0, f"sqlite:///{bench.folder}/{next(numbers)}.db")
        study.optimize(lambda trial: objective(peers.suggest(trial, SPACE)), trials)

    peer = "Optuna's TPE on SQLite", theirs
    yield "Python", partial(ours, partial(Study, db=bench.db)), *peer
    yield "REST", partial(ours, bench.client.study), *peer
    space = '{"x": {"type": "float", "low": 0, "high": 1}}'
    command = ["--space", space, "--trials", trials, "--maximize", "x", "--", "echo", "x={x}"]
    yield "tuner run", bench.tuner("run", *command), *peer


def minimizing(bench: Bench) -> Iterator[Pair]:
    bounds, rounds = [(-5.0, 5.0)] * 10, max(2, bench.trials // 10)

    def ripples(x: np.ndarray) -> float:
        return float(x @ x - np.cos(3 * x).sum())

    theirs = partial(
        differential_evolution, ripples, bounds, maxiter=rounds - 1, tol=0, polish=False
    )
    ours = partial(minimize, ripples, bounds, max_evals=150 * rounds)
    yield "Python", ours, "differential_evolution", theirs


FEATURES = {
    each.__name__: each
    for each in (
        reading,
        first_trial,
        tuning,
        one_row,
        all_rows,
        looking,
        shipping,
        history,
        studies,
        minimizing,
    )
}


def timed(ours: Action, theirs: Action, seconds: float) -> tuple[float, float]:
    """If there is time for more, the first repeat only warms up."""
    repeats: list[list[float]] = []
    while not repeats or (np.sum(repeats) < seconds and len(repeats) < _MOST_REPEATS):
        moments = [time.perf_counter()]
        for action in (ours, theirs):
            action()
            moments.append(time.perf_counter())
        repeats.append(list(np.diff(moments)))
    our_seconds, their_seconds = np.median(repeats[1:] or repeats, axis=0)
    return float(our_seconds), float(their_seconds)


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 200_000])
    parser.add_argument("--features", nargs="+", choices=list(FEATURES), default=list(FEATURES))
    parser.add_argument("--seconds", type=float, default=_SECONDS_FOR_A_PAIR, help="for each pair")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    table: dict[tuple[str, str, str], list[str]] = {}
    for rows in options.rows:
        with (
            tempfile.TemporaryDirectory() as folder,
            servers.serving(*servers.our_server(f"{folder}/tuner.db", workers=None)) as url,
        ):
            bench = Bench(Path(folder), url, rows)
            for feature in options.features:
                for interface, ours, peer, theirs in FEATURES[feature](bench):
                    our_seconds, their_seconds = timed(ours, theirs, options.seconds)
                    cells = [f"{our_seconds:.3g}", f"{our_seconds / their_seconds:.2f}"]
                    print(rows, feature, interface, *cells, file=sys.stderr)
                    table.setdefault((feature.replace("_", " "), interface, peer), []).extend(cells)
    sizes = [title for rows in options.rows for title in (f"{rows:,} rows, s", "Ratio")]
    harness.print_table(
        ["Feature", "Through", "Beside", *sizes],
        ([*names, *cells] for names, cells in table.items()),
    )


if __name__ == "__main__":
    main()
