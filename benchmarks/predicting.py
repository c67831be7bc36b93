"""How long a saved model takes for one row and for 10,000, on one core.

An earlier commit tunes and saves each model, and that commit's code and today's then time the same
file. The members' own libraries are timed on arrays that are prepared already. A table with too
few rows is repeated. It needs git and this repository's history.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

_ROOT = Path(__file__).parents[1]
_TABLES = "concrete titanic house_prices income bike_hourly cardiotocography sms_spam".split()
_INNER = "estimator_", "regressor_", "perceptron_", "booster_"
_TIMED_SECONDS = 0.3


def milliseconds(call: Callable[[], object]) -> tuple[float, float]:
    """Return the CPU time of a first call, and the median of those that follow."""
    times = list[float]()
    while len(times) < 2 or sum(times[1:]) < _TIMED_SECONDS:
        began = time.process_time()
        call()
        times.append(time.process_time() - began)
    return 1000 * times[0], 1000 * float(np.median(times[1:]))


def samples(table: Path, many: int) -> list[pd.DataFrame]:
    frame = pd.read_csv(table).sample(frac=1, random_state=1)
    return [frame.iloc[np.arange(rows) % len(frame)].reset_index(drop=True) for rows in (1, many)]


def tune(table: str, saved: str, rows: int, options: dict[str, Any]) -> None:
    import tuner

    frame = pd.read_csv(table)
    frame = frame.sample(min(rows, len(frame)), random_state=0)
    result = tuner.tune(frame, seed=0, verdict=False, progress=False, workers=1, **options)
    joblib.dump(result.model, saved)


def timed(table: str, saved: str, many: int) -> dict[str, Any]:
    """Time a saved model with whichever `tuner` this process has, and return its predictions."""
    model, parts = joblib.load(saved), samples(Path(table), many)
    predict = getattr(model, "predict_proba", model.predict)
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        times = [milliseconds(partial(predict, rows)) for rows in parts]
        return {"times": times, "predictions": [predict(rows[:5000]).tolist() for rows in parts]}


def libraries_milliseconds(model: Any, rows: pd.DataFrame) -> float:
    """Time the libraries' own estimators inside a model, on their prepared arrays."""
    typed, calls = model.typed(rows), []
    for member in getattr(model.pipeline_[-1], "members_", [model.pipeline_]):
        core = member[-1]
        while inner := [getattr(core, name) for name in _INNER if hasattr(core, name)]:
            if hasattr(core, "estimators_"):  # a forest's `estimator_` is an unfitted tree
                break
            core = inner[0]
        predict = getattr(core, "predict_proba", core.predict)
        calls.append(partial(predict, member[0].transform(typed)))
    return milliseconds(lambda: [call() for call in calls])[1]


def called_in(code: Path, function: Callable[..., object], *arguments: object) -> Any:
    """Call a function of this file in a process that imports `tuner` from that folder."""
    command = [sys.executable, __file__, function.__name__, json.dumps(arguments)]
    environment = os.environ | {"PYTHONPATH": str(code)}
    return json.loads(subprocess.check_output(command, env=environment, cwd=code))


def main() -> None:
    from benchmarks import harness

    parser = harness.parser(__doc__)
    parser.add_argument("--tables", nargs="+", default=_TABLES)
    parser.add_argument("--commit", default="d25412d")
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--tuned-rows", type=int, default=2000)
    parser.add_argument("--rows", type=int, default=10_000, help="the larger number to predict")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the saved models")
    options = parser.parse_args()
    folder, lines = options.shared.resolve() / "tables", []
    tasks = json.loads((folder / "tasks.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        earlier, cache = Path(scratch), (options.cache or Path(scratch)).resolve()
        cache.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", options.commit], cwd=_ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(earlier, filter="data")
        for name in options.tables:
            table = folder / f"{name}.csv"
            saved = cache / f"{name}-{options.commit}-{options.trials}-{options.tuned_rows}.joblib"
            if not saved.exists():
                settings = tasks[name] | {"n_trials": options.trials}
                called_in(earlier, tune, str(table), str(saved), options.tuned_rows, settings)
            before = called_in(earlier, timed, str(table), str(saved), options.rows)
            now = timed(str(table), str(saved), options.rows)
            model = joblib.load(saved)
            for size, rows in enumerate(samples(table, options.rows)):
                (_, then), (first, later) = before["times"][size], now["times"][size]
                with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                    libraries = libraries_milliseconds(model, rows)
                old, new = (np.array(each["predictions"][size]) for each in (before, now))
                figures = then, later, first, libraries, later / then, later / libraries
                change = np.abs(new - old).max() / np.abs(old).max()
                lines.append([name, len(rows), *(f"{x:.2f}" for x in figures), f"{change:.0e}"])
    header = ["Table", "Rows", f"{options.commit}, ms", "Today, ms", "First call, ms"]
    header += ["Libraries, ms", f"Of {options.commit}", "Of the libraries", "Largest change"]
    harness.print_table(header, sorted(lines, key=lambda line: line[1]))


if __name__ == "__main__":
    if sys.argv[1:2] in (["tune"], ["timed"]):  # see `called_in`
        print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
    else:
        main()
