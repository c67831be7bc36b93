"""The delivered model's error on rows that it never saw, beside AutoGluon's and FLAML's.

A run is written METHOD:SECONDS, and ours may have `default` for no budget. The method `earlier` is
another version of ours. Each error is divided by that of untuned boosting.
"""

import hashlib
import json
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import train_test_split

import tuner
from benchmarks import harness

RUNS = ("autogluon-best:60", "tuner:10", "tuner:30", "tuner:120", "tuner:default")
_OUR_COMMANDS = {"tuner": "tuner", "random": "benchmarks.random_variations"}
_PATIENCE = 5
"""A peer that takes so many budgets is stopped. Like one that fails, it has no result."""
_MOST_CATEGORIES = 255
_TEXT = "sms_spam"
"""The baseline cannot read it, so the means leave it out."""


@dataclass(frozen=True)
class Task:
    file: Path
    target: str
    metric: str

    def split(self, seed: int) -> list[pd.DataFrame]:
        table = pd.read_csv(self.file)
        classes = None if self.metric == "r2" else table[self.target]
        return list(train_test_split(table, test_size=1 / 3, random_state=seed, stratify=classes))

    def error(self, truth: pd.Series, predictions: pd.DataFrame) -> float:
        """`predictions` has one column, or else one for each class."""
        if self.metric == "r2":
            return float(root_mean_squared_error(truth, predictions.iloc[:, 0]))
        chances = predictions.rename(columns=str).sort_index(axis=1)
        chances, labels = chances.div(chances.sum(axis=1), axis=0), truth.astype(str)
        if self.metric == "roc_auc":
            return 1 - float(roc_auc_score(labels == chances.columns[1], chances.iloc[:, 1]))
        return float(log_loss(labels, chances, labels=chances.columns))


@dataclass(frozen=True)
class Result:
    error: float
    seconds: float
    predict_seconds: float
    """For 10,000 rows."""
    bytes: float
    trials: int = 0


def untuned_boosting(task: Task, seed: int) -> float:
    """scikit-learn's defaults, with words as categories and dates as days."""
    train, test = task.split(seed)
    X = pd.concat([train, test]).drop(columns=task.target)
    for name in X.columns[X.dtypes == "str"]:
        words = X[name]
        if (dates := pd.to_datetime(words, format="ISO8601", errors="coerce")).notna().all():
            X[name] = (dates - dates.min()).dt.days
        else:
            common = words[: len(train)].value_counts().index[:_MOST_CATEGORIES]
            X[name] = words.where(words.isin(common)).astype("category")
    known, new, y = X[: len(train)], X[len(train) :], train[task.target]
    if task.metric == "r2":
        values = HistGradientBoostingRegressor(random_state=0).fit(known, y).predict(new)
        return task.error(test[task.target], pd.DataFrame(values))
    model = HistGradientBoostingClassifier(random_state=0).fit(known, y)
    chances = pd.DataFrame(model.predict_proba(new), columns=model.classes_)
    return task.error(test[task.target], chances)


def ours(
    program: list[str], seconds: str, task: Task, test: pd.DataFrame, folder: Path, seed: int
) -> Result:
    """The whole command is timed, from the start of Python to the saved model."""
    command = [*program, "tune", str(folder / "train.csv")]
    command += ["--target", task.target, "--metric", task.metric]
    command += [] if seconds == "default" else ["--time", seconds]
    command += ["--seed", str(seed), "--workers", "2", "--db", str(folder / "tuner.db")]
    saved, start = folder / "model.joblib", time.perf_counter()
    done = subprocess.run([*command, "--output", str(saved), "--json"], capture_output=True)
    taken = time.perf_counter() - start
    if done.returncode:
        raise RuntimeError(done.stderr.decode())
    model = joblib.load(saved)

    def predict(rows: pd.DataFrame) -> pd.DataFrame:
        if task.metric == "r2":
            return pd.DataFrame(model.predict(rows))
        return pd.DataFrame(model.predict_proba(rows), columns=model.classes_)

    error = task.error(test[task.target], predict(test))
    many = test.sample(10_000, replace=True, random_state=0, ignore_index=True)
    start = time.perf_counter()
    predict(many)
    trials = json.loads(done.stdout)["trials_done"]
    return Result(error, taken, time.perf_counter() - start, saved.stat().st_size, trials)


def peer(
    method: str, seconds: str, task: Task, test: pd.DataFrame, folder: Path, python: Path
) -> Result:
    """Only its `fit` is timed, without the start of Python or the reading."""
    test.drop(columns=task.target).to_csv(folder / "test.csv", index=False)
    script = Path(__file__).with_name("automl_peers.py")
    command = [str(python), "-P", str(script), method, seconds, task.target, task.metric]
    try:
        subprocess.run([*command, str(folder)], check=True, timeout=_PATIENCE * float(seconds))
    except subprocess.SubprocessError:
        return Result(np.nan, np.nan, np.nan, np.nan)
    error = task.error(test[task.target], pd.read_csv(folder / "predictions.csv"))
    return Result(error, **json.loads((folder / "costs.json").read_text()))


def result_of(
    run: str, task: Task, seed: int, peers: Path | None, earlier: Path | None, cache: Path
) -> Result:
    """Results are kept on disk. Ours are run again when the package's source changes."""
    method, seconds = run.split(":")
    sources = sorted(Path(tuner.__file__).parent.rglob("*.py")) if method in _OUR_COMMANDS else []
    code = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    kept = cache / f"{task.file.stem}-{seed}-{method}-{seconds}-{code}.json"
    if not kept.exists():
        train, test = task.split(seed)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            train.to_csv(folder / "train.csv", index=False)
            if method in _OUR_COMMANDS:
                program = [sys.executable, "-m", _OUR_COMMANDS[method]]
                result = ours(program, seconds, task, test, folder, seed)
            elif method == "earlier":
                result = ours([str(earlier)], seconds, task, test, folder, seed)
            elif peers:
                result = peer(method, seconds, task, test, folder, peers)
            else:
                raise SystemExit(f"{method} needs --peers.")
        kept.write_text(json.dumps(asdict(result)))
        print(task.file.stem, run, result, file=sys.stderr)
    return Result(**json.loads(kept.read_text()))


def _geometric_mean(values: pd.Series) -> float:
    """Of those that are known."""
    return float(np.exp(values.transform(np.log).mean()))


def report(results: pd.DataFrame, runs: list[str]) -> None:
    """`results` has a row for each task, split and run."""
    errors = results.pivot_table("ratio", "task", "run", _geometric_mean, sort=False)[runs]
    counted = errors.drop(index=_TEXT, errors="ignore")
    errors.loc["geometric mean"] = counted.agg(_geometric_mean)
    errors.loc["median"], errors.loc["worst"] = counted.median(), counted.max()
    rows = [[name, *(f"{ratio:.3f}" for ratio in row)] for name, row in errors.iterrows()]
    harness.print_table(["Error over untuned boosting's", *runs], rows)
    logs = counted.div(counted[runs[0]], axis=0).transform(np.log)
    cells = [
        f"{np.exp(mean):.3f} ± {error:.3f}"
        for mean, error in logs.agg(["mean", "sem"]).T.to_numpy()
    ]
    harness.print_table([f"Over {runs[0]}", *runs], [["with the tables' standard error", *cells]])
    by_run = results.groupby("run")
    costs = {
        "Seconds, median": by_run["seconds"].median(),
        "Seconds, longest": by_run["seconds"].max(),
        "Seconds for 10,000 rows, geometric mean": by_run["predict_seconds"].agg(_geometric_mean),
        "Saved MB, geometric mean": by_run["bytes"].agg(_geometric_mean) / 1e6,
        "Trials, median": by_run["trials"].median(),
    }
    rows = [[name, *(f"{each[run]:.3g}" for run in runs)] for name, each in costs.items()]
    harness.print_table(["Cost", *runs], rows)


def main() -> None:
    parser = harness.parser(__doc__)
    parser.add_argument(
        "--runs", nargs="+", default=list(RUNS), help="also random, flaml and others"
    )
    parser.add_argument("--peers", type=Path, help="a Python that has AutoGluon and FLAML")
    parser.add_argument("--earlier", type=Path, help="the `tuner` command of another version")
    parser.add_argument("--tasks", nargs="+", help="default: all")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--cache", type=Path, default=Path(__file__).parent / ".cache")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Column")  # a model notes categories that it never saw
    options.cache.mkdir(parents=True, exist_ok=True)
    folder, rows = options.shared / "tables", []
    described = json.loads((folder / "tasks.json").read_text())
    for name in options.tasks or described:
        task = Task(folder / f"{name}.csv", **described[name])
        for seed in range(options.splits):
            baseline = untuned_boosting(task, seed)
            for run in options.runs:
                result = result_of(run, task, seed, options.peers, options.earlier, options.cache)
                ratio = result.error / baseline
                rows.append({"task": name, "run": run, "ratio": ratio, **asdict(result)})
    report(pd.DataFrame(rows), options.runs)


if __name__ == "__main__":
    main()
