"""The tutorial, followed from top to bottom."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.programs import program
from tests.server import DENSIO, environment
from tests.service.test_docs import blocks


def test_the_tutorial_leads_from_a_file_to_an_alert(embedded, tmp_path):
    server = embedded
    path = f"{Path(DENSIO).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": environment(url=server.url) | {"PATH": path}, "cwd": tmp_path, "text": True}

    def shell(script):
        script = script.replace("localhost:8000", server.url)
        script = script.replace("curl ", f"{program('curl')} -sf --noproxy '*' ")
        return subprocess.check_output(["bash", "-ec", script], **options)

    make_up, send, show, ask, open_door = blocks("tutorial.md", "sh")
    sensor, alert = blocks("tutorial.md", "python")
    assert "2,880 learned" in shell(make_up + send)
    assert "15 readings ahead" in shell(show)
    low, high = json.loads(shell(ask))["quantiles"].values()
    now = server.http.get("/v1/streams/cold-store/pdf").json()["quantiles"]
    assert (round(now["0.05"]), round(now["0.95"])) == (3, 5)
    assert high - low < 1
    assert "Reading 2881" in subprocess.check_output([sys.executable, "-c", sensor], **options)
    assert re.search(r"outlier: 9.5 where .* was expected", shell(open_door))
    with subprocess.Popen(
        [sys.executable, "-c", alert], stdout=subprocess.PIPE, **options
    ) as heard:
        try:
            assert heard.stdout.readline().startswith("cold-store, outlier: 9.5 where")
        finally:
            heard.kill()
