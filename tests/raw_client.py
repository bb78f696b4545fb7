"""A client of bare TCP, which sends only what it is told to, and when it is told to."""

import select
import socket as tcp
import time
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.frames import Close, Frame
from websockets.uri import parse_uri

WRITE = "/v1/streams/s/observations"


def connect(server, start=b""):
    client = tcp.socket()
    client.settimeout(30)
    client.setsockopt(tcp.SOL_SOCKET, tcp.SO_RCVBUF, 2**16)
    client.connect(("127.0.0.1", server.port))
    client.sendall(start)
    return client


def open_socket(server, path="/v1/streams/s/ws?rate=0"):
    """A WebSocket that does nothing by itself, not even answer pings."""
    client = connect(
        server, ClientProtocol(parse_uri(f"ws://localhost{path}")).connect().serialize()
    )
    reply = b""
    while not reply.endswith(b"\r\n\r\n"):
        reply += client.recv(1)
    assert reply.startswith(b"HTTP/1.1 101")
    return client


def head(length, path=WRITE, kind="application/json", extra=()):
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Type: {kind}", framing, *extra]
    return "\r\n".join([*lines, "", ""]).encode()


def padded(size):
    return b'{"value": 1}'.ljust(size)


def frame(opcode, data, fin=True):
    return Frame(opcode, data, fin).serialize(mask=True)


def close_code(received):
    """Of the close frame that ends what was received."""
    return Close.parse(received[received.rindex(b"\x88") + 2 :]).code


def read_to_end(client, drip=b""):
    """All that the server sends until it closes, while the client drips."""
    received, deadline = b"", time.monotonic() + 30
    with client, suppress(ConnectionError):
        while True:
            assert time.monotonic() < deadline, "The server is still waiting."
            if not select.select([client], [], [], 0.3)[0]:
                client.sendall(drip)
            elif data := client.recv(2**16):
                received += data
            else:
                break
    return received


def statuses(received):
    return [int(reply[:3]) for reply in received.split(b"HTTP/1.1 ")[1:]]
