"""`densio demo`: a server on a throwaway folder, and simulated sensors that post to it."""

import itertools
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote

import httpx

from densio_service.cli.serve import run_server
from densio_service.cli.simulation import ASSETS, DECLARATIONS, PREFIX, Plant
from densio_service.settings import Settings

HISTORY_SECONDS = 900
"""The simulated past that is sent at the start, so that the models start warm."""

MAINTENANCE = {"prefix": f"{PREFIX}pump-4/", "to": "10m"}

COMPRESSOR = [f"{PREFIX}compressor/{name}" for name in ("flow", "temperature", "vibration")]
JOBS = (
    ("/v1/fits", {"stream": f"{PREFIX}pump-1/flow", "method": "transition"}),
    ("/v1/fits", {"streams": COMPRESSOR}),
    ("/v1/separations", {"streams": COMPRESSOR}),
)
JOBS_SECOND = 10
"""They wait until then, so that the first pages have the processor."""

LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def demo(
    *,
    host: str | None = None,
    port: str | None = None,
    token: str | None = None,
    read_token: str | None = None,
) -> None:
    """
    Args:
        host: Address to bind, or DENSIO_HOST. Any but loopback needs a token.
        port: Port to bind, or DENSIO_PORT. 0 takes a free one.
        token: Token that reads and writes, or DENSIO_TOKEN.
        read_token: Token that only reads, or DENSIO_READ_TOKEN.
    """
    flags = {"host": host, "port": port, "token": token, "read_token": read_token}
    given: dict[str, Any] = {name: text for name, text in flags.items() if text is not None}
    _unset_variables(Settings.model_fields.keys() - flags)
    token = token or os.environ.get("DENSIO_TOKEN")

    def start_feeding(url: str) -> None:
        threading.Thread(target=feed, args=(url, token), daemon=True).start()

    # Once stopped, the server raises its signal again. Handled like Ctrl-C, that lets us clear up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with TemporaryDirectory(prefix="densio-demo-") as folder:
        run_server(Settings(**given, data_dir=Path(folder)), on_serving=start_feeding)


def _unset_variables(settings: set[str]) -> None:
    """A variable that is set for a real server could lead the demo to that server's data."""
    variables = {f"DENSIO_{name.upper()}" for name in settings}
    for variable in [name for name in os.environ if name.upper() in variables]:
        del os.environ[variable]


def feed(address: str, token: str | None) -> None:
    """Post the plant's history, and then its readings once a second, for as long as we run."""
    plant, url = Plant(), httpx.URL(address)
    url = url.copy_with(host=LOOPBACK_OF.get(url.host, url.host))
    headers = {b"authorization": f"Bearer {token}".encode()} if token else {}

    def rows(second: int, when: float) -> list[dict[str, object]]:
        readings = plant.read(second).items()
        return [{"stream": name, "value": value, "time": when} for name, value in readings]

    client = httpx.Client(base_url=url, headers=headers, timeout=None, trust_env=False)
    with client as http, suppress(httpx.TransportError):  # Then the server is stopping.
        for name, declaration in DECLARATIONS.items():
            http.put("/v1/defaults", params={"prefix": PREFIX + name}, json=declaration)
        now = int(time.time())
        history = [row for t in range(-HISTORY_SECONDS, 0) for row in rows(t, now + 1 + t)]
        http.post("/v1/observations", json=history)
        for name in ASSETS:
            path = f"/v1/assets/{quote(PREFIX + name, safe='')}"
            http.put(path, json={"prefix": f"{PREFIX}{name}/"})
        http.post("/v1/maintenance", json=MAINTENANCE)
        print(f"The sensors under {PREFIX} are made up. Watch them at {url}")
        print("Ctrl-C stops the demo and removes its data.", flush=True)
        for second in itertools.count():
            time.sleep(1 - time.time() % 1)
            http.post("/v1/observations", json=rows(second, round(time.time())))
            for path, body in JOBS if second == JOBS_SECOND else ():
                http.post(path, json=body)
