"""The tutorial, followed from top to bottom."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.nats import until
from tests.programs import program
from tests.server import DENSIO, environment
from tests.service.test_docs import blocks


def test_the_tutorial_leads_from_a_file_to_a_notice(start, webhook, tmp_path):
    server = start(notify=webhook.url)
    path = f"{Path(DENSIO).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": environment(url=server.url) | {"PATH": path}, "cwd": tmp_path, "text": True}

    def shell(script):
        script = script.replace("localhost:8000", server.url)
        script = script.replace("curl ", f"{program('curl')} -sf --noproxy '*' ")
        return subprocess.check_output(["bash", "-ec", script], **options)

    make_up, send, show, ask, open_door = blocks("tutorial.md", "sh")
    (sensor,), (_, notice) = blocks("tutorial.md", "python"), blocks("tutorial.md", "text")
    assert "3,024 learned" in shell(make_up + send)
    assert "The chance of a reading above 6 is" in shell(show)
    low, high = json.loads(shell(ask))["quantiles"].values()
    now = server.http.get("/v1/streams/cold-store/pdf").json()["quantiles"]
    assert (round(now["0.05"]), round(now["0.95"])) == (3, 5)
    assert high - low < 1
    assert "Reading 3025" in subprocess.check_output([sys.executable, "-c", sensor], **options)
    assert "above the limit of 8 °C" in shell(open_door)
    until(lambda: webhook.taken)
    assert notice.startswith("{title}\n{message}".format(**webhook.taken[0]).partition(", at ")[0])
