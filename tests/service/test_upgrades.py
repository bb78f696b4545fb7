"""A request that asks for any protocol but WebSocket is served over HTTP/1.1, with its body."""

import shutil
import subprocess

import pytest

from tests.raw_client import connect, head, read_to_end, statuses

H2C = "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABkAAQCAAAA"
LAST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
BODY = b'{"value": 1}'
CHUNKED = b"5\r\n%s\r\n7\r\n%s\r\n0\r\n\r\n" % (BODY[:5], BODY[5:])

JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] args) throws Exception {
        var client = HttpClient.newBuilder().proxy(HttpClient.Builder.NO_PROXY).build();
        var whole = HttpRequest.BodyPublishers.ofString("m v=1");
        var chunked = HttpRequest.BodyPublishers.fromPublisher(whole);
        for (var body : java.util.List.of(whole, chunked))
            for (var waits : java.util.List.of(false, true)) {
                var post = HttpRequest.newBuilder(URI.create(args[0])).expectContinue(waits);
                var ignore = HttpResponse.BodyHandlers.discarding();
                System.out.println(client.send(post.POST(body).build(), ignore).statusCode());
            }
    }
}
"""


@pytest.mark.parametrize("upgrade", [H2C, ("Connection: upgrade", "Upgrade: TLS/1.3, websocket")])
@pytest.mark.parametrize("body", [BODY, CHUNKED], ids=["sized", "chunked"])
@pytest.mark.parametrize("sent", ["with the head", "later", "when asked"])
def test_the_body_is_read_and_the_connection_goes_on(embedded, stream, upgrade, body, sent):
    expect = ["Expect: 100-continue"] if sent == "when asked" else []
    length = len(BODY) if body is BODY else None
    start = head(length, f"{stream}/observations", extra=[*upgrade, *expect])
    client = connect(embedded)
    for _ in range(2):
        client.sendall(start + body if sent == "with the head" else start)
        if sent == "later":
            embedded.http.get("/healthz")  # By its reply, the server has read the head.
        if sent == "when asked":
            assert statuses(client.recv(1000)) == [100]
        if sent != "with the head":
            client.sendall(body)
        assert statuses(client.recv(1000)) == [200]
    client.sendall(LAST)
    assert statuses(read_to_end(client)) == [200]
    assert embedded.http.get(stream).json()["count"] == 2


def test_pipelined_upgrades_are_all_served(embedded, stream):
    request = head(len(BODY), f"{stream}/observations", extra=H2C) + BODY
    assert statuses(read_to_end(connect(embedded, request * 300 + LAST))) == [200] * 301
    assert embedded.http.get(stream).json()["count"] == 300


def test_a_body_that_looks_like_a_request_is_not_run(embedded, stream):
    embedded.http.post(f"{stream}/observations", content=BODY)
    body = f"DELETE {stream} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    request = head(len(body), f"{stream}/observations", extra=H2C) + body
    assert statuses(read_to_end(connect(embedded, request + LAST))) == [422, 200]
    assert embedded.http.get(stream).json()["count"] == 1


def test_an_upgrade_may_end_its_connection(embedded, stream):
    extra = "Connection: close, upgrade", "Upgrade: h2c"
    request = head(len(BODY), f"{stream}/observations", extra=extra) + BODY
    assert b'"accepted":1' in read_to_end(connect(embedded, request))


def test_connect_is_refused(embedded):
    request = b"CONNECT /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert statuses(read_to_end(connect(embedded, request))) == [400]


@pytest.mark.skipif(not shutil.which("curl"), reason="Needs curl.")
def test_curl_with_http2(embedded, name):
    url = f"{embedded.url}/api/v2/write?bucket={name}"
    command = ["curl", "--http2", "--noproxy", "*", "--fail", "--data-binary", "@-", url]
    for lines in 1, 50_000:  # Past a megabyte, curl waits for 100 Continue.
        body = "".join(f"m{lines} v={n} {n + 10**18}\n" for n in range(0, lines * 10**6, 10**6))
        subprocess.run(command, input=body.encode(), check=True, timeout=60)
        assert embedded.http.get(f"/v1/streams/{name}%2Fm{lines}%2Fv").json()["count"] == lines


@pytest.mark.skipif(not shutil.which("javac"), reason="Needs a JDK.")
def test_javas_default_client(embedded, name, tmp_path):
    (source := tmp_path / "Post.java").write_text(JAVA)
    command = ["java", source, f"{embedded.url}/api/v2/write?bucket={name}"]
    assert subprocess.check_output(command, text=True, timeout=120).split() == ["204"] * 4
    assert embedded.http.get(f"/v1/streams/{name}%2Fm%2Fv").json()["count"] == 4
