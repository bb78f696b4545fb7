"""The examples in the manual of release 0.1.0 still run, and give what they showed."""

import json
import re
import shlex
from functools import partial
from urllib.parse import quote

import pytest

from densio_service.cli import main
from tests import examples
from tests.examples import ROOT, run_example, run_shell
from tests.server import Server
from tests.stored import assert_alike

TEXT = (ROOT / "tests" / "stored" / "examples_0.1.0.md").read_text("utf-8")
PAGES = dict(re.findall(r"^## (\S+)$(.*?)(?=^## |\Z)", TEXT, re.MULTILINE | re.DOTALL))

blocks = partial(examples.blocks, pages=PAGES)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language) and page != "tutorial.md"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("released") / "data") as running:
        yield running
    assert running.log.read_text() == ""


@pytest.fixture(autouse=True)
def shell(server, tmp_path, monkeypatch, capsys):
    """Runs a block against an empty server. To be quick, a plain `densio` runs in this process."""
    for stream in server.http.get("/v1/streams").json()["streams"]:
        server.http.delete(f"/v1/streams/{quote(stream['name'], safe='')}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DENSIO_URL", server.url)
    monkeypatch.delenv("DENSIO_TOKEN", raising=False)

    def run(block):
        for part in re.split(r"^((?:\.venv/bin/)?densio [^<\n]*)\n", block, flags=re.MULTILINE):
            if part.startswith(("densio", ".venv")) and "<" not in part:
                assert main(shlex.split(part, comments=True)[1:]) == 0, part
            elif part:
                print(run_shell(part, server, tmp_path), end="")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("page", pages_with("sh"))
def test_commands(page, shell):
    for block in blocks(page, "sh"):
        printed = shell(block)
        if shown := examples.shown_reply(page, block, PAGES):
            assert_alike(json.loads(printed), shown)


@pytest.mark.parametrize("page", pages_with("python"))
def test_python(page):
    run_example("\n".join(blocks(page, "python")))


def test_the_tutorial(server, shell, capsys):
    make_up, send, show, ask, open_door = blocks("tutorial.md", "sh")
    sensor, alert = blocks("tutorial.md", "python")
    assert "2,880 learned" in shell(make_up + send)
    assert "15 readings ahead" in shell(show)
    low, high = json.loads(shell(ask))["quantiles"].values()
    assert high - low < 1
    run_example(sensor)
    assert "Reading 2881" in capsys.readouterr().out
    assert re.search(r"outlier: 9.5 .*was expected", shell(open_door))
    run_example(f"{alert}    break\n")
    assert capsys.readouterr().out.startswith("cold-store, outlier: 9.5")


def test_a_backup(shell, start):
    shell(blocks("README.md", "sh")[0])
    (block,), other = blocks("backup.md", "text"), start()
    shell(block.replace("http://127.0.0.1:8080", other.url))
    assert other.http.get("/v1/streams/boiler").json()["count"] == 6


def test_messages_on_a_socket(server):
    job = server.http.post("/v1/fits", json={"values": [1, 2, 3]}).json()["id"]
    text = "".join(blocks("websockets.md", "json") + blocks("events.md", "json"))
    for message in re.sub("[0-9a-f]{32}", job, text).splitlines():
        with server.socket("/v1/ws") as socket:
            socket.send(message)
            answer = "ack" if "observe" in message else "subscribed"
            assert json.loads(socket.recv(60))["type"] == answer
