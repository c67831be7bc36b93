"""Take the manual's screenshots of the dashboard from a temporary service. This needs Chromium."""

import math
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from tuner import Client, Float

IMAGES = Path(__file__).with_name("images")
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def train(rate: float, decay: float):
    """Yield a made-up learning curve."""
    ceiling = 0.95 - 0.03 * math.log10(rate / 0.02) ** 2 - 0.01 * math.log10(decay / 1e-4) ** 2
    for epoch in range(1, 31):
        yield ceiling * (1 - 0.5 * math.exp(-epoch * rate**0.4))


def shoot(page: Page, name: str, down_to: str) -> None:
    """Save the page from its top to the end of the first element that `down_to` selects."""
    page.set_viewport_size({"width": 1200, "height": 800})
    end = page.locator(down_to).first.evaluate(
        "(it) => it.getBoundingClientRect().bottom + scrollY"
    )
    page.set_viewport_size({"width": 1200, "height": round(end) + 12})
    page.wait_for_function(
        """() => [...document.querySelectorAll(".plot")].every(
            (plot) => !plot.offsetParent || plot.getBoundingClientRect().top > innerHeight
                || plot.children.length)"""
    )
    page.screenshot(path=IMAGES / f"{name}.png")


def take_all(url: str) -> None:
    client = Client(url)
    dataset = client.upload(PENGUINS)["id"]
    job = client.wait(client.tune(dataset, "sex", n_trials=20, seed=0)["id"])
    space = {"rate": Float(1e-4, 1, log=True), "decay": Float(1e-7, 0.1, log=True)}
    study = client.study(space, n_trials=40, max_steps=30, seed=0, name="network")
    study.optimize(train, progress=False)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(base_url=url)
        page.goto(f"/jobs/{job['id']}")
        shoot(page, "dashboard", "#model .columns")
        page.goto(f"/jobs/{study.id}")
        shoot(page, "study", "[data-group=curves]")
        page.goto(f"/new/{dataset}")
        page.locator("[name=target]").select_option("sex")
        page.get_by_text("This is classification").wait_for()
        shoot(page, "new-run", ".card:has(#columns)")


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        serve = [sys.executable, "-m", "tuner", "serve", "--port", str(port), "--db", "shots.db"]
        with subprocess.Popen(serve, cwd=folder) as server:
            try:
                take_all(f"http://127.0.0.1:{port}")
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
