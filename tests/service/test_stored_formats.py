"""What each format stored must open whole, and give the answers that it gave, to seven digits.

So these fail if a model is retuned. Raise the storage format then, since the same log would fold to
another state, and say in the changelog what users will see.
"""

import gzip
import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from densio_service.storage.protocol import FORMAT, OLDEST_FORMAT
from tests import stored
from tests.server import DENSIO, environment
from tests.stored import answers, as_upgraded, assert_alike, go_on


@pytest.fixture(params=range(OLDEST_FORMAT, FORMAT + 1))
def folder(request):
    return Path(stored.__file__).with_name(f"format_{request.param}")


@pytest.fixture
def expected(folder):
    found = json.loads(gzip.decompress((folder / "expected.json.gz").read_bytes()))
    return as_upgraded(found) if folder.name == "format_3" else found


def test_a_data_folder_opens_whole_and_goes_on(folder, expected, start, tmp_path):
    shutil.copytree(folder / "data", tmp_path / "data")
    server = start(job_expiry_seconds=1e10)
    for how in signal.SIGKILL, signal.SIGTERM, None:
        found = answers(server.http)
        assert found.keys() == expected["streams"].keys()
        assert_alike(found, expected["streams"])
        assert_alike(server.http.get("/v1/events").json(), expected["events"])
        if how:
            server.restart(how)
    fit = server.http.get(f"/v1/jobs/{expected['fit']['id']}/pdf").json()
    assert_alike(fit["mean"], expected["fit"]["mean"])
    assert_alike(go_on(server.http), expected["later"])
    assert server.log.read_text() == ""


def test_a_backup_and_an_export_restore_whole(folder, expected, start):
    server = start()
    command = [DENSIO, "restore", folder / "streams.densio"]
    subprocess.run(command, env=environment(url=server.url), check=True, capture_output=True)
    export = gzip.decompress((folder / "export.json.gz").read_bytes())
    assert server.http.post("/v1/streams/cycle/import?replace=true", content=export).is_success
    for stream in expected["streams"].values():  # An import opens no incident.
        stream["summary"] |= {"silent": False, "severity": None}
    assert_alike(answers(server.http), expected["streams"])
    assert_alike(go_on(server.http), expected["later"])
