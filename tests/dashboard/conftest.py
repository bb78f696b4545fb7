from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import program
from tests.service.conftest import embedded, http, name, start, stream

__all__ = ["embedded", "http", "name", "start", "stream"]

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
TIMEOUT_MS = 60_000
DESKTOP = {"width": 1280, "height": 900}


@pytest.fixture
def server(embedded):
    return embedded


# Not for the session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="package")
def browser():
    """One profile, whose cache spares most tests the loading of Plotly."""
    chromium = program("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())
        profile = launched.new_context(
            viewport=DESKTOP, timezone_id="Europe/Berlin", locale="en-GB"
        )
        profile.set_default_timeout(TIMEOUT_MS)
        yield profile


@contextmanager
def watched(page):
    """Fails the test if a script throws or the security policy blocks something."""
    faults = []

    def note(message):
        # Chromium logs each 4xx and each lost connection, which tests bring about on purpose.
        is_network = message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not is_network:
            faults.append(message.text)

    def note_error(error):
        faults.append(error.stack)

    page.on("console", note)
    page.on("pageerror", note_error)
    yield page
    page.remove_listener("console", note)
    page.remove_listener("pageerror", note_error)
    assert faults == []


@pytest.fixture
def fresh_page(browser):
    """For a test that adds listeners or routes, or starts a server of its own."""
    with browser.new_page() as opened, watched(opened):
        yield opened


@pytest.fixture(scope="package")
def shared_page(browser):
    with browser.new_page() as opened:
        yield opened


@pytest.fixture
def page(shared_page, server):
    """One tab for many tests. They change only the URL's fragment, so Plotly is parsed once."""
    with watched(shared_page):
        yield shared_page
        shared_page.goto(f"{server.url}/#/nowhere")
        expect(shared_page.get_by_text("There is no such page")).to_be_visible()
        shared_page.set_viewport_size(DESKTOP)
        shared_page.emulate_media(color_scheme="light")
