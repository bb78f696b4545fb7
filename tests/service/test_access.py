"""Tokens, origins and limits."""

import json
import subprocess

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from densio_service.settings import Settings
from tests.server import DENSIO, Server, environment

WRITE, READ = "writer-secret", "reader-secret"
PUBLIC = "/healthz", "/health", "/ping", "/docs", "/", "/dashboard/plotly.js"
READING = {"url": "/v1/streams/s/observations", "json": {"value": 1}}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(
        tmp_path_factory.mktemp("guarded") / "data", token=WRITE, read_token=READ
    ) as server:
        yield server
    assert "secret" not in server.log.read_text()


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def ask(socket, message):
    socket.send(json.dumps(message))
    return json.loads(socket.recv(timeout=30))


def refusal_of_socket(server, path, **options):
    with pytest.raises(InvalidStatus) as refusal, server.socket(path, **options):
        pass
    return refusal.value.response.status_code


def test_a_token_is_taken_as_bearer_token_or_basic(guarded):
    post = guarded.http.post
    assert post(**READING, headers=bearer(WRITE)).status_code == 200
    assert post(**READING, headers={"authorization": f"token {WRITE}"}).status_code == 200
    assert post(**READING, auth=("anyone", WRITE)).status_code == 200
    for headers in {}, bearer("wrong"), bearer("x" + WRITE), {"authorization": "Basic a"}:
        assert post(**READING, headers=headers).status_code == 401


def test_influxdbs_v1_routes_alone_take_the_token_as_a_password(guarded):
    def status(path, query="", authorization=""):
        url, headers = f"{path}&{query}", {"authorization": authorization}
        return guarded.http.post(url, content="m v=1", headers=headers).status_code

    for path, success in ("/write?db=a", 204), ("/query?q=CREATE+DATABASE+a", 200):
        for password, expected in (WRITE, success), (READ, 403), ("wrong-secret", 401), ("", 401):
            assert status(path, f"u=anyone&p={password}") == expected
            assert status(path, authorization=f"Token anyone:{password}") == expected
        assert status(path, authorization=f"Token {WRITE}") == success
        assert status(path, "p=%ff%C3") == 401
    for path in "/api/v2/write?bucket=a", "/api/v3/write_lp?db=a", "/v1/observations?":
        assert status(path, f"u=anyone&p={WRITE}", f"Token anyone:{WRITE}") == 401
    refused = guarded.http.post(f"/write?u=anyone&p={WRITE}")
    assert (refused.status_code, WRITE in refused.text) == (422, False)
    assert "token" in guarded.http.post("/write?db=a").json()["error"]


def test_only_health_and_docs_are_public_and_a_read_token_only_reads(guarded):
    http = guarded.http
    assert {http.get(path).status_code for path in PUBLIC} == {200, 204}
    for path, operations in http.get("/openapi.json").json()["paths"].items():
        for method in operations.keys() - ({"get"} if path in PUBLIC else set()):
            assert http.request(method, path).status_code == 401
            as_reader = http.request(method, path, headers=bearer(READ)).status_code
            assert (as_reader == 403) == (method != "get")


def test_a_socket_takes_its_token_in_a_header_or_the_first_message(guarded):
    observe = {"type": "observe", "stream": "s", "value": 1}
    with guarded.socket("/v1/ws", additional_headers=bearer(WRITE)) as socket:
        assert ask(socket, observe)["type"] == "ack"
    with guarded.socket("/v1/ws") as socket:
        assert ask(socket, observe | {"token": WRITE})["accepted"] == 1
    with guarded.socket("/v1/streams/s/ws") as socket:
        assert ask(socket, {"type": "auth", "token": READ})["type"] == "authenticated"
        assert json.loads(socket.recv(timeout=30))["type"] == "pdf"
        assert ask(socket, {"value": 1})["status"] == 403
    with guarded.socket("/v1/streams/s/ws") as socket:
        assert ask(socket, {"value": 1})["status"] == 401
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(timeout=30)
    assert refusal_of_socket(guarded, f"/v1/ws?token={WRITE}") == 422


@pytest.mark.parametrize("origin", ["http://other.example", "null", "http://127.0.0.1:1"])
def test_another_origin_can_neither_write_nor_subscribe(server, origin):
    assert server.http.post(**READING, headers={"origin": origin}).status_code == 403
    assert refusal_of_socket(server, "/v1/ws", origin=origin) == 403
    assert server.http.post(**READING, headers={"origin": server.url}).status_code == 200


def test_a_tokenless_server_checks_the_host_and_ignores_tokens(http):
    for host, status in ("rebound.example", 403), ("[", 403), ("localhost:80", 200), ("[::1]", 200):
        assert http.get("/v1/streams", headers={"host": host}).status_code == status
    assert http.post(**READING, headers=bearer("anything")).status_code == 200


@pytest.mark.parametrize("port", ["0", "tcp://192.0.2.1:80"])
def test_a_public_bind_needs_a_token(tmp_path, port):
    command = [DENSIO, "serve", "--host", "0.0.0.0", "--data-dir", tmp_path / "data"]
    result = subprocess.run(
        command, env=environment(port=port), capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "DENSIO_TOKEN" in result.stderr


def test_the_variables_of_service_links_are_not_settings(monkeypatch):
    """Kubernetes and Docker set these for services named densio and densio-nats."""
    for service in "DENSIO", "DENSIO_NATS":
        for name, text in {
            "PORT": "tcp://192.0.2.1:80",
            "PORT_80_TCP": "tcp://192.0.2.1:80",
            "PORT_80_TCP_ADDR": "192.0.2.1",
            "PORT_80_TCP_PORT": "80",
            "PORT_80_TCP_PROTO": "tcp",
            "SERVICE_HOST": "192.0.2.1",
            "SERVICE_PORT": "80",
            "NAME": "/web/densio",
            "ENV_DENSIO_PORT": "80",
        }.items():
            monkeypatch.setenv(f"{service}_{name}", text)
    linked = Settings().model_dump()
    monkeypatch.setenv("DENSIO_PORT", "eighty")
    with pytest.raises(ValueError, match="port"):
        Settings()
    monkeypatch.undo()
    assert linked == Settings().model_dump()


def test_a_batch_has_a_limit(http, stream):
    headers = {"content-type": "application/octet-stream"}
    response = http.post(f"{stream}/observations", content=bytes(8_000_008), headers=headers)
    assert response.status_code == 413


def test_bodies_streams_sockets_and_subscriptions_have_limits(start):
    server = start(max_body_bytes=1024, max_streams=2, max_sockets=1, max_subscriptions=1)
    http = server.http
    for body in b" " * 1025, iter([b" " * 600] * 2):
        assert http.post(READING["url"], content=body).status_code == 413
    reply = http.post("/v1/observations", json=[{"stream": name, "value": 1} for name in "abca"])
    assert (reply.json()["accepted"], reply.json()["rejections"][0]["index"]) == (3, 2)
    assert reply.json()["over_stream_limit"] == 1
    assert "--max-streams" in http.post(**READING).json()["detail"]
    http.delete("/v1/streams/a")
    assert http.post(**READING).status_code == 200
    with server.socket("/v1/ws") as socket:
        assert refusal_of_socket(server, "/v1/ws") == 503
        assert ask(socket, {"type": "subscribe", "stream": "x"})["type"] == "subscribed"
        assert ask(socket, {"type": "subscribe", "stream": "y"})["status"] == 429
        socket.send(" " * 1025)
        with pytest.raises(ConnectionClosed, match="1009"):
            socket.recv(timeout=30)
    with server.socket("/v1/ws") as socket:
        assert ask(socket, {"type": "subscribe", "stream": "y"})["type"] == "subscribed"
