"""The cost of an ask and a tell on 8 floats beside TPE's, and how it grows with the history."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import harness, peers
from tuner import Study

SPACE = {f"x{index}": {"type": "float", "low": -5, "high": 5} for index in range(8)}
_AVERAGED = 200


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


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the numbers of trials")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as name:
        folder, rows = Path(name), []
        for place, trials in [("memory", int(1000 * scale)), ("SQLite", int(300 * scale))]:
            files = [None if place == "memory" else folder / who for who in ("ours", "tpe")]
            ours, tpe = np.mean(our_steps(trials, files[0])), tpe_step(trials, files[1])
            rows.append(
                [place, trials, f"{ours * 1e3:.2f}", f"{tpe * 1e3:.2f}", f"{ours / tpe:.2f}"]
            )
        harness.print_table(["Where", "Trials", "Ours, ms", "TPE, ms", "Ratio"], rows)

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
