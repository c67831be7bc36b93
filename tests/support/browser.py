"""A real browser that notes every console error and every request to another host."""

import shutil
from contextlib import contextmanager
from functools import partial

from tests.support import missing, wait_for


def launch(playwright, *, keeps_pages=False):
    """With `keeps_pages`, Back shows pages from memory, as it does outside Playwright."""
    return playwright.chromium.launch(
        executable_path=shutil.which("chromium") or missing("Chromium"),
        args=["--disable-gpu"],  # or it emulates one
        ignore_default_args=["--disable-back-forward-cache"] if keeps_pages else [],
    )


@contextmanager
def open_page(browser, origin, **options):
    """Open a page that shares no cookies or storage with any other."""
    with browser.new_context(base_url=f"{origin}/", **options) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.faults = []
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("console", lambda said: said.type == "error" and page.faults.append(said.text))
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on(
            "request",
            lambda r: r.url.startswith((origin, "blob:", "data:")) or page.faults.append(r.url),
        )
        yield page


def draw_all(page):
    """Scroll each figure into view, and wait until it is drawn."""

    def is_drawn(plot):
        # Scroll each time, since a run that ends puts its model above and moves the figure.
        plot.evaluate("plot => plot.scrollIntoView({block: 'nearest'})")
        return plot.locator(".main-svg").first.is_visible()

    for plot in page.locator(".plot").all():
        wait_for(partial(is_drawn, plot))
