"""What every route does with a method or an option that it does not know."""

import re
from types import SimpleNamespace

import pytest
from fastapi import FastAPI, WebSocket
from websockets.exceptions import InvalidStatus

from densio_service.api.app import create_app
from densio_service.api.routing import WEBSOCKET, RouteTable
from densio_service.errors import Problem

INFLUXDB = {"/write", "/api/v2/write", "/api/v3/write_lp", "/query", "/ping", "/health"}


def status_of(server, method, url):
    if method != WEBSOCKET:
        return server.http.request(method, url).status_code
    try:
        with server.socket(url):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def test_every_route_but_influxdbs_and_pages_refuses_an_unknown_option(embedded, name, subtests):
    routes = create_app(SimpleNamespace()).routes
    documented = embedded.http.get("/openapi.json").json()["paths"]
    assert {(m.upper(), path) for path in documented for m in documented[path]} < routes.keys()
    hidden = "/", "/docs", "/docs/static/{path}", "/dashboard/{name}", "/v1/jobs/{job_id}/ws"
    assert {*hidden, *INFLUXDB} < {path for _, path in routes}
    for method, path in routes:
        url = re.sub(r"{\w+}", name, path) + "?"
        with subtests.test(f"{method} {path}"):
            if path in (*INFLUXDB, "/", "/docs"):
                url += f"db={name}&bucket={name}&q=CREATE+DATABASE+a&pretend=true"
                assert status_of(embedded, method, url) in (200, 204)
                continue
            assert status_of(embedded, method, f"{url}pretend=true") == 422
            if method not in ("HEAD", WEBSOCKET):
                detail = embedded.http.request(method, f"{url}pretend").json()["detail"]
                assert detail.startswith("pretend: There is no such option.")


def test_a_refused_option_changes_nothing_and_the_known_ones_are_named(http, stream):
    http.post(f"{stream}/observations", json={"value": 1})
    assert http.delete(f"{stream}?dry_run=true").status_code == 422
    assert http.post(f"{stream}/reset?dry_run=true").status_code == 422
    assert http.post(f"{stream}/observations?dry_run=true", json={"value": 2}).status_code == 422
    assert http.get(stream).json()["count"] == 1
    detail = http.get(f"{stream}/observations?form=1").json()["detail"]
    assert detail.endswith("takes from, to, limit, skip, points, format.")


def test_a_new_route_takes_just_the_options_of_its_signature():
    framework = FastAPI()

    @framework.get("/new")
    def new(size: int = 0): ...

    @framework.websocket("/new")
    async def new_socket(socket: WebSocket): ...

    routes = RouteTable(framework, {})
    routes.find("GET", "/new").check_options(b"size=1")
    for method, query in ("GET", b"size=1&sise=1"), (WEBSOCKET, b"size=1"):
        with pytest.raises(Problem, match="no such option"):
            routes.find(method, "/new").check_options(query)


@pytest.mark.parametrize(
    ("path", "allowed"),
    [
        ("/v1/streams/s/observations", "GET, HEAD, POST"),
        ("/v1/observations", "POST"),
        ("/v1/streams/s", "DELETE, GET, HEAD, PUT"),
        ("/v1/streams/s/pdf", "GET, HEAD"),
        ("/query", "GET, HEAD, POST"),
        ("/docs/static/swagger-ui.css", "GET, HEAD"),
    ],
)
def test_a_405_lists_every_method_of_the_path(embedded, path, allowed):
    refused = embedded.http.patch(path)
    assert (refused.status_code, refused.headers["allow"]) == (405, allowed)


def test_head_is_answered_like_get(http, stream):
    http.post(f"{stream}/observations", json={"value": 1})
    head, get = http.head(f"{stream}/pdf?points=5"), http.get(f"{stream}/pdf?points=5")
    assert (head.status_code, int(head.headers["content-length"])) == (200, len(get.content))


def test_an_unknown_path_is_404_whatever_its_options(embedded):
    for method, url in ("GET", "/v2?a=1"), ("GET", "/v1/ws"), (WEBSOCKET, "/v1/streams"):
        assert status_of(embedded, method, url) == 404
