"""The configuration files of Compose's cluster, with the real programs, on free loopback ports."""

import json
import os
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
from websockets.sync.client import connect

from densio_service import Client
from densio_service.cli import main
from tests.nats import Nats, at_once, free_ports, until
from tests.programs import program
from tests.replicas import Replicas
from tests.server import Server

DOCKER = Path(__file__).parents[2] / "docker"


def configured_nats(folder, password):
    nats, ports = Nats(folder), free_ports(3)
    routes = [f"nats://route:{password}@127.0.0.1:{port}" for port in ports]
    for node, port in zip(nats.nodes, ports, strict=True):
        config = (DOCKER / "nats.conf").read_text()
        for usual, free in (4222, node.port), (8222, node.monitor), (6222, port):
            config = config.replace(f"port: {usual}\n", f"port: {free}\n")
        variables = {"NAME": node.name, "HOST": "127.0.0.1", "STORE": str(folder / node.name)}
        variables |= {"PASSWORD": password, "ROUTES": routes}
        lines = [f"NATS_{name} = {value!r}" for name, value in variables.items()]
        node.config.write_text("\n".join([*lines, config]))
    return nats


@contextmanager
def proxy(*ports):
    """A client of a proxy for the replicas on these four ports."""
    address = f"127.0.0.1:{free_ports(1)[0]}"
    variables = {"PROXY_ADDRESS": address} | {
        f"SHARD_{name}": f"127.0.0.1:{port}"
        for name, port in zip(["0A", "0B", "1A", "1B"], ports, strict=True)
    }
    command = [program("haproxy"), "-q", "-db", "-f", DOCKER / "haproxy.cfg"]

    def answers():
        with suppress(httpx.ConnectError):
            return http.get("/healthz").is_success

    with (
        subprocess.Popen(command, env=os.environ | variables) as process,
        httpx.Client(base_url=f"http://{address}", timeout=60, trust_env=False) as http,
    ):
        try:
            until(answers)
            yield http
        finally:
            process.kill()


def test_streams_move_into_the_cluster_and_back_and_an_outage_is_explained(tmp_path):
    def move(origin, destination):
        assert main(["backup", str(tmp_path / "moving"), "--url", origin]) == 0
        assert main(["restore", str(tmp_path / "moving"), "--url", destination, "--replace"]) == 0

    def forecasts(url):
        with Client(url) as client:
            return [client.get(f"/v1/streams/s{index}/forecast") for index in range(12)]

    with ExitStack() as stack:
        single = stack.enter_context(Server(tmp_path / "single"))
        nats = stack.enter_context(configured_nats(tmp_path / "nats", "12e4"))
        url = nats.url.replace("//", "//densio:12e4@")
        replicas = stack.enter_context(Replicas(nats, tmp_path, nats=url))
        ports = [replica.port for replica in replicas.start("0/2", "1/2")]
        http = stack.enter_context(proxy(*ports, *free_ports(2)))  # Two of its replicas are dead.
        address = str(http.base_url).rstrip("/")

        for index in range(12):
            values = [(index + step * step) % 17 for step in range(100)]
            single.http.post(f"/v1/streams/s{index}/observations", json={"values": values})
        move(single.url, address)
        assert forecasts(address) == forecasts(single.url)

        path = address.replace("http", "ws") + "/v1/streams/s0/ws?rate=0"
        with connect(path, origin=address, proxy=None) as page:  # It is refused if Host changes.
            page.send('{"value": 3}')
            assert json.loads(page.recv(timeout=60))["count"] == 101
        move(address, single.url)
        assert forecasts(single.url) == forecasts(address)
        assert forecasts(single.url)[0]["count"] == 101

        nats.kill()
        write = partial(http.post, "/v1/streams/s0/observations", json={"value": 1})
        for refused in at_once(write, write, write, partial(http.get, "/healthz")):
            assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")


def test_the_proxy_streams_a_post_never_resends_it_and_lets_the_unwell_explain():
    health, posts, first_half = [200], [], threading.Event()

    class Replica(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(health[0])
            self.send_header("replica", "yes")
            self.end_headers()

        def do_POST(self):
            """It dies before it answers."""
            self.rfile.read(2**20)
            first_half.set()
            posts.append(self.rfile.read(1))

        def log_message(self, *_):
            pass

    def body():
        yield bytes(2**20)
        assert first_half.wait(60)
        yield b"!"

    with ThreadingHTTPServer(("127.0.0.1", 0), Replica) as replica:
        replica.handle_error = lambda *_: None  # Health checks end with a reset.
        threading.Thread(target=replica.serve_forever, daemon=True).start()
        with proxy(*[replica.server_port] * 4) as http:
            lost = http.post("/", content=body(), headers={"content-length": str(2**20 + 1)})
            assert (lost.status_code, posts) == (502, [b"!"])
            health[0] = 503
            checks = time.monotonic() + 4  # By then, the proxy has marked all four as down.
            while time.monotonic() < checks:
                assert http.get("/healthz").headers["replica"] == "yes"
                time.sleep(0.2)
        replica.shutdown()
