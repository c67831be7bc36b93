"""Many clients on one study beside Optuna's on one database, and reads as a database grows."""

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from typing import Any

import httpx
import numpy as np
import optuna

from benchmarks import harness, peers, servers
from benchmarks.steps import SPACE, objective
from tuner import Client


def our_client(url: str, trials: int, start: Any) -> list[int]:
    study, numbers = Client(url).study(SPACE, n_trials=trials, name="benchmark"), []
    start.wait()
    while trial := study.ask():
        numbers.append(study.tell(trial, objective(trial.params)).number)
    return numbers


def optuna_client(url: str, trials: int, start: Any) -> list[int]:
    options = {"connect_args": {"timeout": 600}} if url.startswith("sqlite") else {}
    storage = optuna.storages.RDBStorage(url, engine_kwargs=options)
    sampler = optuna.samplers.TPESampler(multivariate=True, constant_liar=True)
    study = optuna.load_study(study_name=None, storage=storage, sampler=sampler)
    start.wait()
    study.optimize(lambda trial: objective(peers.suggest(trial, SPACE)), n_trials=trials)
    return list(range(trials))


def together(
    client: Callable[..., list[int]], count: int, *arguments: Any
) -> tuple[list[int], float]:
    """What so many processes gave, and the seconds from the moment that all were ready."""
    context = multiprocessing.get_context("fork")
    with context.Manager() as manager, context.Pool(count) as pool:
        start = manager.Barrier(count + 1)
        results = pool.starmap_async(client, [(*arguments, start)] * count, chunksize=1)
        start.wait(timeout=300)
        began = time.perf_counter()
        return [
            number for numbers in results.get() for number in numbers
        ], time.perf_counter() - began


def read_times(db: str, trials: int) -> list[str]:
    job = servers.fill(db, trials)
    with (
        servers.serving(*servers.our_server(db)) as url,
        httpx.Client(base_url=f"{url}/api/v1") as http,
    ):
        paths = ["/jobs", f"/jobs/{job}/trials?after={trials // 2}"]
        seconds = [
            [http.get(path).raise_for_status().elapsed.total_seconds() for _ in range(40)]
            for path in paths
        ]
    return [f"{median * 1e3:.1f}" for median in np.median(seconds, axis=1)]


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--peer-trials", type=int, default=2000)
    parser.add_argument("--stored", type=int, nargs=2, default=[1000, 100_000])
    parser.add_argument("--postgres", help="the URL of an empty database, in place of SQLite")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours_db = options.postgres or f"{folder}/ours.db"
        with servers.serving(*servers.our_server(ours_db)) as url:
            numbers, seconds = together(our_client, options.clients, url, options.trials)
        if sorted(numbers) != list(range(options.trials)):
            raise SystemExit("Trials were lost or repeated.")
        peer_db = (options.postgres or f"sqlite:///{folder}/peer.db").replace(
            "postgresql:", "postgresql+psycopg:"
        )
        peers.optuna_study("TPE", 0, peer_db)
        done, peer_seconds = together(
            optuna_client, options.clients, peer_db, options.peer_trials // options.clients
        )
        ours, peer = len(numbers) / seconds, len(done) / peer_seconds
        harness.print_table(
            ["Clients", "Ours, trials a second", "Optuna", "Ratio"],
            [
                [
                    options.clients,
                    f"{ours:.1f} over {len(numbers)}",
                    f"{peer:.1f} over {len(done)}",
                    f"{ours / peer:.1f}",
                ]
            ],
        )
        rows = [
            [count, *read_times(options.postgres or f"{folder}/{count}.db", count)]
            for count in options.stored
        ]
        harness.print_table(["Trials stored", "Listing jobs, ms", "A page of 100 trials, ms"], rows)


if __name__ == "__main__":
    main()
