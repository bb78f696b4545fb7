"""`densio demo`, and its simulated plant."""

import signal
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from densio_service.cli.demo import HISTORY_SECONDS
from densio_service.cli.simulation import Plant
from tests.server import DENSIO, environment


@contextmanager
def demo(scratch, *flags, **settings):
    scratch.mkdir()
    with subprocess.Popen(
        [DENSIO, "demo", *flags],
        env=environment(**settings) | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_demo_starts_warm_and_leaves_nothing(tmp_path, stop):
    scratch, real = tmp_path / "tmp", tmp_path / "real"
    with demo(scratch, "--port", "0", token="secret", data_dir=real, max_streams=1) as process:
        url = next(line for line in process.stdout if "made up" in line).split()[-1]
        with httpx.Client(base_url=url, trust_env=False) as http:
            assert http.get("/v1/streams").status_code == 401
            streams = http.get("/v1/streams", auth=("", "secret")).json()["streams"]
            (asset,) = http.get("/v1/assets", auth=("", "secret")).json()["assets"]
        assert (len(asset["members"]), any(stream["unit"] for stream in streams)) == (5, True)
        assert sum(not stream["warming_up"] for stream in streams) > 30
        assert all(stream["name"].startswith("simulated/") for stream in streams)
        assert len([*scratch.glob("densio-demo-*")]) == 1
        process.send_signal(stop)
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)
    assert [*scratch.glob("densio-demo-*")] == []
    assert not real.exists()


def test_the_demo_never_feeds_a_server_that_has_its_port(tmp_path, server):
    with demo(tmp_path / "tmp", "--port", str(server.port)) as process:
        assert "in use" in process.communicate(timeout=120)[1]
        assert process.returncode != 0
    assert server.http.get("/v1/streams?prefix=simulated/").json()["total"] == 0
    assert [*tmp_path.glob("tmp/densio-demo-*")] == []


def test_a_public_demo_needs_a_token(tmp_path):
    with demo(tmp_path / "tmp", "--host", "0.0.0.0") as process:
        assert "DENSIO_TOKEN" in process.communicate(timeout=60)[1]
        assert process.returncode == 1


def test_the_plant_is_eventful_within_half_a_minute(http, name):
    plant = Plant()
    rows = [
        {"stream": f"{name}/{sensor}", "value": value, "time": 1e9 + second}
        for second in range(-HISTORY_SECONDS, 31)
        for sensor, value in plant.read(second).items()
    ]
    assert http.post("/v1/observations", json=rows).json()["rejected"] == 0
    streams = http.get(f"/v1/streams?prefix={name}").json()["streams"]
    events = [stream["last_event"] for stream in streams if stream["last_event"]]
    alerted = {event["stream"] for event in events if event["time"] >= 1e9}
    assert f"{name}/simulated/boiler/pressure" in alerted
    assert sum("freezer" in sensor for sensor in alerted) >= 10
    assert "simulated/roof/wind" not in plant.read(31)
