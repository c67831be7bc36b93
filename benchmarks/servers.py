"""Servers on loopback, and databases filled with trials, for the benchmarks that need them."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
import numpy as np
import optuna

from benchmarks import peers
from benchmarks.commands import TUNER
from benchmarks.steps import SPACE, objective
from tuner import Study
from tuner.store.database import Database
from tuner.store.rows import update_job
from tuner.store.schema import trials


@contextmanager
def serving(*command: str) -> Iterator[str]:
    """Run a command with a free port as its last argument, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [*command, str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            for _ in range(600):
                with suppress(httpx.TransportError):
                    httpx.get(url)
                    break
                time.sleep(0.1)
            yield url
        finally:
            server.terminate()


def our_server(db: str, workers: int | None = 0) -> list[str]:
    fits = [] if workers is None else ["--workers", str(workers)]
    return [*TUNER, "serve", *fits, "--db", db, "--port"]


def random_trials(count: int) -> list[tuple[list[float], dict[str, float], float]]:
    """Positions with their parameters and scores."""
    positions = np.random.default_rng(0).random((count, len(SPACE)))
    params = [dict(zip(SPACE, row, strict=True)) for row in (10 * positions - 5).tolist()]
    return [
        (position, each, objective(each))
        for position, each in zip(positions.tolist(), params, strict=True)
    ]


def fill(db: str, count: int) -> int:
    """Store a study of random trials in one transaction, and give its id."""
    job_id = Study(SPACE, db=db, name=f"{count} trials").id
    assert job_id
    blank = {
        "job_id": job_id,
        "status": "complete",
        "violation": 0,
        "folds": [],
        "fold_scores": [],
        "seconds": 1,
    }
    rows: list[dict[str, Any]] = [
        blank
        | {"number": n, "revision": n + 1, "particle": n % 10, "elapsed": n + 1}
        | {"position": position, "velocity": position, "params": params, "score": score}
        for n, (position, params, score) in enumerate(random_trials(count))
    ]
    best = int(np.argmax([row["score"] for row in rows]))
    with Database(db).write() as connection:
        connection.execute(trials.insert(), rows)
        update_job(connection, job_id, revision=count, trials_done=count, best_number=best)
    return job_id


def fill_optuna(url: str, count: int) -> None:
    study = peers.optuna_study("random", 0, url)
    ranges: dict[str, Any] = dict.fromkeys(SPACE, optuna.distributions.FloatDistribution(-5, 5))
    for _, params, score in random_trials(count):
        study.add_trial(optuna.trial.create_trial(params=params, distributions=ranges, value=score))
