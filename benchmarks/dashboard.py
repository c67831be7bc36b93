"""Opening a long run's page in Chromium, beside optuna-dashboard, each with an empty cache."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import harness, servers
from benchmarks.steps import SPACE, objective
from tuner import Study


def visit(url: str) -> tuple[float, float]:
    """Seconds until the first plot has its points, and the megabytes received by then."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, received = browser.new_page(viewport={"width": 1400, "height": 1000}), []
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        network.on(
            "Network.loadingFinished", lambda event: received.append(event["encodedDataLength"])
        )
        start = time.perf_counter()
        page.goto(url, wait_until="commit")
        page.wait_for_function(
            "() => document.querySelector('.scatterlayer .point')", timeout=120_000
        )
        return time.perf_counter() - start, sum(received) / 1e6


def update_bytes(url: str, db: str, trials: int) -> int:
    """What an open page fetches for its table and its first figure after one more trial."""
    study = Study(SPACE, db=db, name=f"{trials} trials")
    seen = httpx.get(f"{url}/news", params={"done": trials}).json()["seen"]
    trial = study.ask()
    assert trial
    study.tell(trial, objective(trial.params) - 100)
    replies = (
        httpx.get(f"{url}/news", params=seen),
        httpx.get(f"{url}/figures/history?start={trials}"),
    )
    return sum(reply.raise_for_status().num_bytes_downloaded for reply in replies)


def main() -> None:
    parser = harness.parser(__doc__, needs_shared=False)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--visits", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db, peer_db = f"{folder}/ours.db", f"sqlite:///{folder}/peer.db"
        job = servers.fill(db, options.trials)
        servers.fill_optuna(peer_db, options.trials)
        with servers.serving(*servers.our_server(db)) as url:
            ours = [visit(f"{url}/jobs/{job}") for _ in range(options.visits)]
            update = update_bytes(f"{url}/jobs/{job}", db, options.trials)
        with servers.serving(
            str(Path(sys.executable).with_name("optuna-dashboard")), peer_db, "--port"
        ) as url:
            peer = [visit(f"{url}/dashboard/studies/1") for _ in range(options.visits)]
    figures = [[visits[0][0], *np.median(visits, axis=0)] for visits in (ours, peer)]
    rows = [
        [name, *(f"{value:.2f}" for value in row)]
        for name, row in zip(
            ["ours", "optuna-dashboard", "ratio"],
            [*figures, np.divide(figures[0], figures[1])],
            strict=True,
        )
    ]
    harness.print_table(
        [f"{options.trials} trials", "First visit, s", "Median visit, s", "MB"], rows
    )
    print(f"A live update after one trial: {update} bytes.")


if __name__ == "__main__":
    main()
