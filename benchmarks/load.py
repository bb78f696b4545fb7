"""A light HTTP load generator for a server on loopback, and that server's CPU per request."""

import asyncio
import json

import psutil
import uvloop

CONNECTIONS = 32


def request(method, path, body=b"", headers=None):
    """`body` is sent as JSON, unless it is bytes."""
    payload = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = "".join(f"{name}: {value}\r\n" for name, value in (headers or {}).items())
    head = (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n{lines}"
        f"Content-Type: application/json\r\nContent-Length: {len(payload)}\r\n\r\n"
    )
    return head.encode() + payload


class Connection(asyncio.Protocol):
    """Sends the next request whenever a reply is complete. Replies are JSON objects or 204."""

    def __init__(self, requests, done):
        self.requests, self.done, self.reply = requests, done, b""

    def connection_made(self, transport):
        self.transport = transport
        self.send_next()

    def data_received(self, data):
        self.reply += data
        if not self.reply.startswith(b"HTTP/1.1 20"):
            self.done.set_exception(RuntimeError(self.reply.decode()))
            self.transport.close()
        elif self.reply.endswith(b"}") or self.reply.startswith(b"HTTP/1.1 204"):
            self.reply = b""
            self.send_next()

    def send_next(self):
        if following := next(self.requests, None):
            self.transport.write(following)
        else:
            self.transport.close()
            self.done.set_result(None)


def send(port, requests, connections=CONNECTIONS):
    shared = iter(requests)

    async def connect():
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        await loop.create_connection(lambda: Connection(shared, done), "127.0.0.1", port)
        await done

    async def run():
        await asyncio.gather(*(connect() for _ in range(connections)))

    uvloop.run(run())


def cpu_seconds(pid):
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def microseconds_each(server, requests, connections=CONNECTIONS):
    before = cpu_seconds(server.process.pid)
    send(server.port, requests, connections)
    return (cpu_seconds(server.process.pid) - before) / len(requests) * 1e6
