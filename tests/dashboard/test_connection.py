"""Tokens, restarts and proxies."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import open_stream, post, tile, traces

WRITE = "writer-secret"
READ = "reader-secret"


@pytest.fixture
def page(fresh_page):
    return fresh_page


def sign_in(page, token):
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(token)
    page.keyboard.press("Enter")


def test_a_token_is_asked_for_kept_out_of_urls_and_forgotten(page, start):
    server, urls = start(token=WRITE, read_token=READ), []
    server.http.headers["authorization"] = f"Bearer {WRITE}"
    post(server, "boiler", values=[20.5, 21.5])
    page.on("request", lambda request: urls.append(request.url))
    page.on("websocket", lambda socket: urls.append(socket.url))
    open_stream(page, server, "boiler")
    sign_in(page, "wrong-secret")
    expect(page.get_by_role("alert")).to_contain_text("does not know this token")
    sign_in(page, READ)
    assert traces(page, "The distribution now")
    page.goto(f"{server.url}/#/jobs")
    page.reload()
    expect(page.get_by_text("This token can only read")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    page.get_by_label("Remember").check()
    page.get_by_label("Token").focus()
    sign_in(page, WRITE)
    expect(page.get_by_role("button", name="Start")).to_be_visible()
    other_tab = page.context.new_page()
    other_tab.goto(server.url)
    expect(other_tab.get_by_role("link", name="boiler")).to_be_visible()
    other_tab.close()

    server.settings["token"] = "another-secret"
    server.restart()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not [url for url in urls if "secret" in url]


def test_pages_outlive_a_restart_and_miss_no_event(page, start):
    server = start()
    post(server, "boiler", values=np.random.default_rng(0).normal(size=600).tolist())
    post(server, "boiler", values=[40.0, 0.1])
    page.goto(server.url)
    expect(page.locator(".events li")).to_have_count(1)
    server.stop()
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    expect(page.get_by_role("link", name="boiler").first).to_be_visible()
    server.start()
    post(server, "boiler", values=[*np.random.default_rng(1).normal(size=300), -900.0, 0.2])
    expect(page.locator(".events li")).to_have_count(2)
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_it_works_under_a_proxys_path_and_waits_out_503s(page, server, name):
    is_down, sockets = True, []

    def proxy(route):
        origin, prefix, path = route.request.url.partition("/densio")
        assert prefix, route.request.url
        if is_down and path.startswith("/v1/"):
            route.fulfill(status=503, body="<h1>No replica</h1>")
        else:
            route.fulfill(response=route.fetch(url=origin + path))

    post(server, name, values=[20.5, 21.5])
    page.route("**/*", proxy)
    page.on("websocket", lambda socket: sockets.append(socket.url))
    page.goto(f"{server.url}/densio/#/streams/{name}")
    expect(page.get_by_role("alert")).to_contain_text("503")
    is_down = False
    expect(tile(page, "Latest")).to_contain_text("21.5")
    assert traces(page, "Recent readings")
    assert {*sockets} == {f"{server.url.replace('http', 'ws')}/densio/v1/ws"}
    page.unroute_all(behavior="ignoreErrors")
