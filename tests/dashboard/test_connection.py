"""Tokens, restarts and proxies."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import open_stream, post, tile, traces
from tests.nats import Nats
from tests.replicas import Replicas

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
    open_stream(page, server, "boiler")
    sign_in(page, "wrong-secret")
    expect(page.get_by_role("alert")).to_contain_text("does not know this token")
    sign_in(page, READ)
    assert traces(page, "Two distributions")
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

    page.get_by_role("link", name="API").click()
    page.get_by_text("List streams", exact=True).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("boiler")
    assert WRITE not in page.content()

    server.settings["token"] = "another-secret"
    server.restart()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not [url for url in urls if "secret" in url]

    sign_in(page, READ)
    page.get_by_role("link", name="Streams", exact=True).click()
    with page.context.new_page() as other_tab:
        other_tab.goto(server.url)
        sign_in(other_tab, READ)
        for tab in page, other_tab:
            expect(tab.get_by_role("link", name="boiler")).to_be_visible()
        server.stop()
        page.get_by_role("button", name="Sign out").click()
        for tab in page, other_tab:
            expect(tab.locator("main")).to_be_empty()
        server.start()
        expect(other_tab.get_by_label("Token")).to_be_visible()


def test_every_page_shows_an_outage_and_its_end(page, start):
    server = start()
    job = server.http.post("/v1/fits?wait=170", json={"values": [1.5, 2.25, 3.125]}).json()
    page.goto(f"{server.url}/#/jobs/{job['id']}")
    assert traces(page, "The fitted distribution")
    server.stop()
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    page.get_by_role("button", name="Model").click()
    expect(page.get_by_role("alert")).to_have_count(2)
    server.start()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_text("Live")


def test_a_cluster_without_a_quorum_says_so_and_the_page_recovers(page, tmp_path):
    with Nats(tmp_path / "nats") as nats, Replicas(nats, tmp_path) as replicas:
        (server,) = replicas.start("0/1")
        post(server, "boiler", value=21.5)
        page.goto(server.url)
        expect(page.get_by_role("row", name="boiler")).to_be_visible()
        for node in nats.nodes[:2]:
            node.kill()
        expect(page.get_by_role("alert")).to_contain_text("quorum")
        page.get_by_role("link", name="boiler").click()
        expect(page.get_by_role("heading", name="boiler")).to_be_visible()
        expect(page.get_by_role("status")).to_have_text("Reconnecting")
        nats.start()
        expect(tile(page, "Latest")).to_contain_text("21.5")
        expect(page.get_by_role("alert")).to_have_count(0)


def test_it_works_under_a_proxys_path_and_waits_out_503s(page, server, name):
    is_down = True

    def proxy(route):
        origin, prefix, path = route.request.url.partition("/densio")
        assert prefix, route.request.url
        if is_down and path.startswith("/v1/"):
            route.fulfill(status=503, body="<h1>No replica</h1>")
        else:
            route.fulfill(response=route.fetch(url=origin + path))

    post(server, name, values=[20.5, 21.5])
    page.route("**/*", proxy)
    page.goto(f"{server.url}/densio/#/streams/{name}")
    expect(page.get_by_role("alert")).to_contain_text("503")
    is_down = False
    expect(tile(page, "Latest")).to_contain_text("21.5")
    assert traces(page, "Readings, with their")
    page.unroute_all(behavior="ignoreErrors")
