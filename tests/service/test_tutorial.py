"""The tutorial, followed from top to bottom."""

import json
from functools import partial

from tests.examples import blocks, run_shell
from tests.nats import until


def test_the_tutorial_leads_from_a_file_to_a_notice(start, webhook, tmp_path):
    server = start()
    shell = partial(run_shell, server=server, folder=tmp_path)
    make_up, send, show, ask, open_door = blocks("tutorial.md", "sh")
    (sensor,), (_, notice) = blocks("tutorial.md", "python"), blocks("tutorial.md", "text")
    assert "3,024 learned" in shell(make_up + send)
    assert "The chance of a reading above 6 is" in shell(show)
    low, high = json.loads(shell(ask))["quantiles"].values()
    now = server.http.get("/v1/streams/cold-store/pdf").json()["quantiles"]
    assert (round(now["0.05"]), round(now["0.95"])) == (3, 5)
    assert high - low < 1
    (tmp_path / "sensor.py").write_text(sensor)
    assert "Reading 3025" in shell("python sensor.py")
    server.settings["notify"] = webhook.url
    server.restart()
    assert "above the limit of 8 °C" in shell(open_door)
    until(lambda: webhook.taken)
    assert notice.startswith("{title}\n{message}".format(**webhook.taken[0]).partition(", at ")[0])
