"""A real browser that notes every console error and every request to another host."""

import shutil
from contextlib import contextmanager
from functools import partial

from playwright.sync_api import sync_playwright

from tests.support import missing, wait_for


@contextmanager
def open_page(origin, *, keeps_pages=False, **options):
    """With `keeps_pages`, Back shows pages from memory, as it does outside Playwright."""
    ignored = ["--disable-back-forward-cache"] if keeps_pages else []
    chromium = shutil.which("chromium") or missing("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, ignore_default_args=ignored)
        page = browser.new_page(base_url=f"{origin}/", **options)
        page.set_default_timeout(40_000)
        page.faults = []
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("console", lambda said: said.type == "error" and page.faults.append(said.text))
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on(
            "request",
            lambda r: r.url.startswith((origin, "blob:", "data:")) or page.faults.append(r.url),
        )
        yield page
        browser.close()


def draw_all(page):
    """Scroll each figure into view, and wait until it is drawn."""

    def is_drawn(plot):
        # Scroll each time, since a run that ends puts its model above and moves the figure.
        plot.evaluate("plot => plot.scrollIntoView({block: 'nearest'})")
        return plot.locator(".main-svg").first.is_visible()

    for plot in page.locator(".plot").all():
        wait_for(partial(is_drawn, plot))
