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


@pytest.fixture
def server(embedded):
    return embedded


# Not for the session: while Playwright runs, no other test could start an event loop.
@pytest.fixture(scope="module")
def browser():
    """One profile, whose cache spares most tests the loading of Plotly."""
    chromium = program("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=OFFLINE.split())
        profile = launched.new_context(viewport={"width": 1280, "height": 900})
        profile.set_default_timeout(TIMEOUT_MS)
        yield profile


@pytest.fixture
def page(browser):
    """A page that fails its test if a script throws or the security policy blocks something."""
    faults = []

    def note(message):
        # Chromium logs each 4xx and each lost connection, which tests bring about on purpose.
        is_network = message.text.startswith(("Failed to load resource", "WebSocket"))
        if message.type in ("error", "warning") and not is_network:
            faults.append(message.text)

    with browser.new_page() as opened:
        opened.on("console", note)
        opened.on("pageerror", lambda error: faults.append(error.stack))
        yield opened
    assert faults == []
