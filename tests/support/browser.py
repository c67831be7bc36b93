"""A real browser that notes every console error and every request to another host."""

import io
import os
import shutil
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from playwright.sync_api import expect

from tests.support import missing, wait_for

IS_FIREFOX = os.environ.get("TEST_BROWSER") == "firefox"

expect.set_options(timeout=90_000)


@contextmanager
def launch(playwright, *, keeps_pages=False):
    """With `keeps_pages`, Back shows pages from memory, as it does outside Playwright."""
    if IS_FIREFOX:  # this channel drives a stock build, by WebDriver BiDi
        program = shutil.which("firefox-esr") or shutil.which("firefox") or missing("Firefox")
        start = partial(playwright.firefox.launch, channel="moz-firefox", executable_path=program)
    else:
        start = partial(
            playwright.chromium.launch,
            executable_path=shutil.which("chromium") or missing("Chromium"),
            args=["--disable-gpu"],  # or it emulates one
            ignore_default_args=["--disable-back-forward-cache"] if keeps_pages else [],
        )
    with tempfile.TemporaryDirectory() as folder, start(downloads_path=folder) as browser:
        browser.downloads = Path(folder)
        yield browser


@contextmanager
def open_page(browser, origin, **options):
    """Open a page that shares no cookies or storage with any other."""
    with browser.new_context(base_url=f"{origin}/", **options) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.faults, page.questions, page.downloads = [], [], browser.downloads
        page.on("dialog", lambda dialog: (page.questions.append(dialog.message), dialog.accept()))
        page.on("console", lambda said: said.type == "error" and page.faults.append(said.text))
        page.on("pageerror", lambda error: page.faults.append(str(error)))
        page.on(
            "request",
            lambda r: r.url.startswith((origin, "blob:", "data:")) or page.faults.append(r.url),
        )
        yield page


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def retype(field, text):
    """Replace a number. In Firefox, Playwright's own `fill` would add to it."""
    field.press("ControlOrMeta+a")
    field.press("Delete")
    field.press_sequentially(text)


def downloaded(page, name):
    """Watch the folder, because Playwright hears nothing when a script saves a file in Firefox."""

    def saved():
        new = [*{*page.downloads.iterdir()} - before]
        is_whole = len(new) == 1 and new[0].suffix not in (".part", ".crdownload")
        return is_whole and new[0].read_bytes()

    before = {*page.downloads.iterdir()}
    page.get_by_text(name, exact=True).click()
    return io.BytesIO(wait_for(saved))


def choose(page, content, field="[name=file]"):
    page.locator(field).set_input_files(
        {"name": "t.csv", "mimeType": "text/csv", "buffer": content}
    )


def draw_all(page):
    """Scroll each figure into view, and wait until it is drawn."""

    def is_drawn(plot):
        # Scroll each time, since a run that ends puts its model above and moves the figure.
        plot.evaluate("plot => plot.scrollIntoView({block: 'nearest'})")
        return plot.locator(".main-svg").first.is_visible()

    for plot in page.locator(".plot:visible").all():
        wait_for(partial(is_drawn, plot))
