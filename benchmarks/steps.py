"""The cost of an ask and a tell on 8 floats beside TPE's, how it grows, and that of a report."""

import tempfile
import time
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from benchmarks import harness, peers
from tuner import Study

SPACE = {f"x{index}": {"type": "float", "low": -5, "high": 5} for index in range(8)}
_AVERAGED = 200
_EPOCHS = 50


def objective(params: dict[str, Any]) -> float:
    x = np.array(list(params.values())) - 1
    return -float((x * x - np.cos(3 * x)).sum())


def our_steps(trials: int, db: Path | None) -> list[float]:
    study, seconds = Study(SPACE, seed=0, db=db), []
    for _ in range(trials):
        start = time.perf_counter()
        trial = study.ask()
        assert trial
        study.tell(trial, objective(trial.params))
        seconds.append(time.perf_counter() - start)
    return seconds


def tpe_step(trials: int, db: Path | None) -> float:
    study = peers.optuna_study("TPE", 0, f"sqlite:///{db}" if db else None)
    start = time.perf_counter()
    study.optimize(lambda trial: objective(peers.suggest(trial, SPACE)), n_trials=trials)
    return (time.perf_counter() - start) / trials


def our_report(trials: int, db: Path) -> float:
    """With the question whether to prune, whose answer is ignored so that both do the same work."""
    study, seconds = Study(SPACE, max_steps=_EPOCHS, n_trials=trials, seed=0, db=db), 0.0
    while trial := study.ask():
        score, start = objective(trial.params), time.perf_counter()
        for step in range(1, _EPOCHS + 1):
            study.report(trial, score - 1 / step, step)
            study.should_prune(trial)
        seconds += time.perf_counter() - start
        study.tell(trial, score)
    return seconds / trials / _EPOCHS


def optuna_report(trials: int, db: Path, method: str) -> float:
    study, seconds = peers.optuna_study(method, 0, f"sqlite:///{db}"), 0.0
    for _ in range(trials):
        trial = study.ask()
        score, start = objective(peers.suggest(trial, SPACE)), time.perf_counter()
        for step in range(1, _EPOCHS + 1):
            trial.report(score - 1 / step, step)
            trial.should_prune()
        seconds += time.perf_counter() - start
        study.tell(trial, score)
    return seconds / trials / _EPOCHS


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of trials")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        for place, trials in [("memory", int(1000 * scale)), ("SQLite", int(300 * scale))]:
            files = [None if place == "memory" else folder / who for who in ("ours", "tpe")]
            ours, tpe = fmean(our_steps(trials, files[0])), tpe_step(trials, files[1])
            rows.append(
                [place, trials, f"{ours * 1e3:.2f}", f"{tpe * 1e3:.2f}", f"{ours / tpe:.2f}"]
            )
        harness.print_table(["Where", "Trials", "Ours, ms", "TPE, ms", "Ratio"], rows)

        trials, rows = max(1, int(30 * scale)), []
        ours = our_report(trials, folder / "our reports")
        for method in ("TPE", "TPE with MedianPruner"):
            theirs = optuna_report(trials, folder / method, method)
            rows.append(
                [method, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.2f}", f"{ours / theirs:.2f}"]
            )
        harness.print_table(["A report on SQLite, beside", "Ours, ms", "Optuna, ms", "Ratio"], rows)

        early, late = int(500 * scale), int(20_000 * scale)
        seconds = our_steps(late, folder / "long")
        first, last = (
            np.mean(seconds[max(0, end - _AVERAGED) : end]) * 1e3 for end in (early, late)
        )
        harness.print_table(
            [f"A step on SQLite at {early}, ms", f"At {late}, ms", "Ratio"],
            [[f"{first:.2f}", f"{last:.2f}", f"{last / first:.2f}"]],
        )


if __name__ == "__main__":
    main()
