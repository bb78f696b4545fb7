"""What each version of the format stored must open, whole. Never remake these folders.

Each has snapshots, a log with every kind of command, and a job.
"""

import json
import shutil
import signal
from pathlib import Path

import pytest

from densio_service.storage.protocol import OLDEST_FORMAT


def stored(version):
    folder = Path(__file__).with_name(f"format_{version}")
    return folder, json.loads((folder / "expected.json").read_text())


def assert_alike(found, expected):
    for now, then in zip(found, expected, strict=True):
        assert now.items() >= then.items()


@pytest.mark.parametrize("version", [OLDEST_FORMAT])
def test_a_data_folder_opens_whole_and_goes_on(version, start, tmp_path):
    folder, expected = stored(version)
    shutil.copytree(folder / "data", tmp_path / "data")
    server = start(job_expiry_seconds=1e10)
    for how in signal.SIGKILL, signal.SIGTERM, None:
        http = server.http
        assert_alike(http.get("/v1/streams").json()["streams"], expected["streams"])
        assert_alike(http.get("/v1/events").json()["events"], expected.get("events", []))
        for path, mean in expected["means"].items():
            assert http.get(path).json()["mean"] == pytest.approx(mean, abs=0.01)
        if how:
            server.restart(how)
    assert http.post("/v1/streams/adaptive/observations", json={"value": 20}).json()["accepted"]
