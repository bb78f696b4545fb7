"""A short run in a stock Firefox. Playwright cannot drive that, so we speak WebDriver BiDi."""

import json
import subprocess

import numpy as np
import pytest
from websockets.sync.client import connect

from tests.dashboard.pages import post
from tests.programs import program

OFFLINE = 'user_pref("network.dns.disabled", true);'
SECONDS = 120
FIND = """new Promise(function look(resolve) {
    const text = document.querySelector(%s)?.textContent;
    text ? resolve(text) : setTimeout(look, 100, resolve);
})"""


@pytest.fixture
def firefox(tmp_path):
    """A function that gives a command's result."""
    (tmp_path / "user.js").write_text(OFFLINE)
    flags = "--headless", "--profile", tmp_path, "--remote-debugging-port", "0"
    command = [program("firefox-esr"), *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if "BiDi listening" in line).split()[-1]
            with connect(f"{url}/session", proxy=None) as socket:

                def call(method, **params):
                    socket.send(json.dumps({"id": 0, "method": method, "params": params}))
                    return json.loads(socket.recv(SECONDS))["result"]

                call("session.new", capabilities={})
                yield call
        finally:
            process.terminate()


def test_the_fleet_and_a_stream_work_in_firefox(firefox, server, http, name, stream):
    http.put(stream, json={"limits": [None, 20]})
    post(server, name, values=[*np.random.default_rng(0).normal(size=99), 21.5])
    tab = {"context": firefox("browsingContext.create", type="tab")["context"]}

    def text_of(selector):
        script = FIND % json.dumps(selector)
        found = firefox("script.evaluate", expression=script, target=tab, awaitPromise=True)
        return found["result"]["value"]

    firefox(
        "browsingContext.navigate", url=f"{server.url}/#/?search={name}", wait="complete", **tab
    )
    assert "21.5" in text_of(".fleet tbody tr")
    assert name in text_of(".events")
    firefox("browsingContext.navigate", url=f"{server.url}/#/streams/{name}", **tab)
    assert "that it reads above 20" in text_of(".chance")
    assert "Forecast" in text_of(".tall .legend")
    assert text_of("#connection") == "Live"
