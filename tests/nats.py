"""Real NATS servers on loopback, for tests and benchmarks."""

import random
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx

from tests.programs import program


def free_ports(count):
    """They are below the range of outgoing connections, which could take a dead node's port."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10_000, 32_000)))
            ports.add(probe.getsockname()[1])
    return list(ports)


def until(condition, seconds=180):
    """Wait for a true answer, and return it."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, f"Still waiting after {seconds} s"
        time.sleep(0.02)
    return answer


def at_once(*calls):
    """Their results. Calls that each wait out a timeout then wait together."""
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


class Node:
    def __init__(self, binary, folder, name, port, monitor):
        self.binary, self.name, self.port, self.monitor = binary, name, port, monitor
        self.config, self.log = folder / f"{name}.conf", folder / f"{name}.log"
        self.url = f"nats://127.0.0.1:{port}"
        self.process, self.paused = None, False

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def start(self):
        if not self.running:
            with self.log.open("a") as log:
                self.process = subprocess.Popen([self.binary, "-c", self.config], stderr=log)

    def kill(self):
        if self.running:
            self.process.kill()
            self.process.wait()
        self.paused = False

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        self.paused = True

    def resume(self):
        self.process.send_signal(signal.SIGCONT)
        self.paused = False

    def report(self, path):
        """A page of its monitoring port, or nothing if that is unwell."""
        assert self.running, self.log.read_text()[-2000:]
        with suppress(httpx.HTTPError):
            url = f"http://127.0.0.1:{self.monitor}{path}"
            return httpx.get(url, trust_env=False, verify=False).raise_for_status().json()
        return {}


class Nats:
    """A cluster, or with `nodes=1` a single server. `config` is added to each node's file."""

    def __init__(self, folder, nodes=3, config="", *, jetstream=True, binary=None, name="n"):
        folder, binary = Path(folder), binary or program("nats-server")
        folder.mkdir(parents=True, exist_ok=True)
        ports = free_ports(3 * nodes)
        routes = [f"127.0.0.1:{port}" for port in ports[2::3]]
        self.nodes = [Node(binary, folder, f"{name}{i}", *ports[3 * i :][:2]) for i in range(nodes)]
        self.url = ",".join(node.url for node in self.nodes)
        for node, route in zip(self.nodes, routes, strict=True):
            lines = [
                f"server_name: {node.name}",
                f"listen: 127.0.0.1:{node.port}",
                f"http: 127.0.0.1:{node.monitor}",
            ]
            if jetstream:
                store = folder / node.name
                lines.append(f'jetstream {{ store_dir: "{store}", sync_interval: always }}')
            if nodes > 1:
                urls = [f"nats://{other}" for other in routes]
                lines.append(f'cluster {{ name: test, listen: "{route}", routes: {urls} }}')
            node.config.write_text("\n".join([*lines, config]))

    @property
    def pids(self):
        return [node.pid for node in self.nodes if node.running]

    def start(self):
        """Start the nodes that are down, and wait until all have caught up with a leader."""
        for node in self.nodes:
            node.start()
        until(lambda: all(node.paused or node.report("/healthz") for node in self.nodes))
        if len(self.nodes) > 1:
            until(self._all_peers_known)

    def kill(self):
        for node in self.nodes:
            node.kill()

    def streams(self, node=None):
        """One node's view of each JetStream stream, by name."""
        report = (node or self._awake()[0]).report("/jsz?streams=true&consumers=true")
        accounts = report.get("account_details", [])
        return {one["name"]: one for each in accounts for one in each.get("stream_detail", [])}

    def leader(self, stream):
        """The node that leads a stream, once one does."""

        def leads(node):
            return self.streams(node).get(stream, {}).get("cluster", {}).get("leader") == node.name

        return until(lambda: next(filter(leads, self._awake()), None))

    def state(self, stream):
        """A stream's counts and sequence numbers, as its leader has them."""
        return self.streams(self.leader(stream))[stream]["state"]

    def _awake(self):
        return [node for node in self.nodes if node.running and not node.paused]

    def _all_peers_known(self):
        """Only the meta leader lists its peers, and it places streams only on those it lists."""
        reports = [node.report("/jsz").get("meta_cluster", {}) for node in self._awake()]
        current = [sum(peer["current"] for peer in each.get("replicas", [])) for each in reports]
        return max(current) >= len(reports) - 1

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()
