"""Server CPU per WebSocket reading against a single POST's, and what subscribers really get."""

import asyncio
import itertools
import json
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import uvloop
from websockets.asyncio.client import connect
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from benchmarks.load import CONNECTIONS, cpu_seconds, microseconds_each, send
from benchmarks.service import one, thousand, writes
from tests.server import Server

ROUNDS, READINGS_A_SOCKET = 3, 1000
SECONDS, RATE = 5, 10
ids = map("reading-{}".format, itertools.count())


class Socket(asyncio.Protocol):
    """Counts the messages of one type without parsing them, so that it is cheaper than the server.

    It sends `frames`, of which at most `ahead` are unanswered at a time.
    """

    def __init__(self, port, path, kind, frames=(), ahead=0):
        client = ClientProtocol(parse_uri(f"ws://localhost:{port}{path}"))
        self.port, self.handshake = port, client.connect().serialize()
        self.mark, self.tail = f'"type":"{kind}"'.encode(), None
        self.frames, self.ahead = frames, ahead
        self.sent = self.received = 0

    async def open(self):
        loop = asyncio.get_running_loop()
        self.opened, self.answered = loop.create_future(), loop.create_future()
        self.transport, _ = await loop.create_connection(lambda: self, "127.0.0.1", self.port)
        self.transport.write(self.handshake)
        await self.opened

    def data_received(self, data):
        if self.tail is None:
            self.tail = b""
            self.opened.set_result(None)
        data = self.tail + data
        self.tail = data[1 - len(self.mark) :]
        self.received += data.count(self.mark)
        if b'"type":"error"' in data:
            self.answered.set_exception(RuntimeError(data))
        elif self.frames and self.received == len(self.frames):
            self.transport.close()
            self.answered.set_result(None)
        elif self.frames:
            self.transport.write(b"".join(self.frames[self.sent : self.received + self.ahead]))
            self.sent = self.received + self.ahead


def frame(message):
    return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)


def microseconds_a_reading(server, path, extras, ahead):
    """Each socket writes to a stream of its own."""
    sockets = []
    for n in range(CONNECTIONS):
        address = {"stream": f"few{n}"} if path == "/v1/ws" else {}
        frames = [frame(address | one() | extras()) for _ in range(READINGS_A_SOCKET)]
        sockets.append(Socket(server.port, path.format(f"few{n}"), "ack", frames, ahead))

    async def run():
        await asyncio.gather(*(socket.open() for socket in sockets))
        await asyncio.gather(*(socket.answered for socket in sockets))

    before = cpu_seconds(server.process.pid)
    uvloop.run(run())
    return (cpu_seconds(server.process.pid) - before) / CONNECTIONS / READINGS_A_SOCKET * 1e6


PATHS = "/v1/streams/{}/ws?rate=0", "/v1/streams/{}/ws", "/v1/ws"
EXTRAS = {
    "value": dict,
    "time": lambda: {"time": time.time()},
    "id": lambda: {"id": next(ids)},
    "id, time": lambda: {"id": next(ids), "time": time.time()},
}
AHEAD = {"waiting": 1, "64 ahead": 64}


def compare_writes(server):
    posts = writes("few", CONNECTIONS, 16_000, one)
    print(f"{'Server CPU a reading, µs':46} {'socket':>7} {'POST':>7} {'ratio':>6}")
    for path, extras, way in itertools.product(PATHS, EXTRAS, AHEAD):
        rounds = [
            (
                microseconds_a_reading(server, path, EXTRAS[extras], AHEAD[way]),
                microseconds_each(server, posts),
            )
            for _ in range(ROUNDS)
        ]
        mine, post = np.mean(rounds, axis=0)
        case = f"{path.format('NAME'):28} {extras:8} {way:8}"
        print(f"{case} {mine:7.1f} {post:7.1f} {mine / post:6.2f}")


async def ingest(port, streams):
    """Change each stream at least RATE times a second. Returns the seconds that each write took."""
    groups = itertools.cycle(np.array_split(np.arange(max(streams, 10)) % streams, 10))
    began, waits = time.monotonic(), []
    async with connect(f"ws://127.0.0.1:{port}/v1/ws", proxy=None) as writer:
        while (now := time.monotonic()) < began + SECONDS:
            rows = [{"stream": f"watched{n}"} | one() for n in next(groups)]
            await writer.send(json.dumps({"observations": rows}))
            assert json.loads(await writer.recv())["accepted"] == len(rows)
            waits.append(time.monotonic() - now)
            await asyncio.sleep(began + len(waits) / (10 * RATE) - time.monotonic())
    return waits


async def watch(server, subscribers, streams):
    """Each subscriber has a socket of its own."""
    paths = (f"/v1/streams/watched{n % streams}/ws?rate={RATE}" for n in range(subscribers))
    sockets = [Socket(server.port, path, "pdf") for path in paths]
    for socket in sockets:
        await socket.open()
    await ingest(server.port, streams)  # to settle
    before = np.array([socket.received for socket in sockets])
    cpu, began = cpu_seconds(server.process.pid), time.monotonic()
    waits = await ingest(server.port, streams)
    cpu, seconds = cpu_seconds(server.process.pid) - cpu, time.monotonic() - began
    rates = ([socket.received for socket in sockets] - before) / seconds
    for socket in sockets:
        socket.transport.close()
    print(
        f"{subscribers:11,} {streams:8,} {rates.mean():8.1f} {rates.min():7.1f}"
        f" {cpu / seconds:5.0%} {cpu / seconds / rates.sum() * 1e6:9.0f}"
        f" {len(waits) / seconds:9.0f} {np.quantile(waits, 0.99) * 1000:8.1f}"
    )


def compare_subscribers(server):
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    send(server.port, writes("watched", 3000, 3000, thousand))
    print("Subscribers  streams  mean Hz  lowest   CPU  µs a push  writes/s  p99, ms")
    for subscribers, streams in (1000, 1), (3000, 1), (3000, 100), (1000, 1000), (3000, 3000):
        uvloop.run(watch(server, subscribers, streams))


def main():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        send(server.port, writes("few", CONNECTIONS, CONNECTIONS, thousand))
        compare_writes(server)
        compare_subscribers(server)


if __name__ == "__main__":
    main()
