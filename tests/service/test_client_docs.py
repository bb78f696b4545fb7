"""The manuals of the client and the command line are complete, and their examples run."""

import re

import pytest

from densio_service import Client
from densio_service.cli import main
from densio_service.cli.failures import Exit, flag
from densio_service.formats.tables import TableOptions
from tests.examples import PAGES, blocks, run_example, run_shell


def test_the_clients_examples_give_what_they_show(start, monkeypatch):
    monkeypatch.setenv("DENSIO_URL", start().url)
    monkeypatch.delenv("DENSIO_TOKEN", raising=False)
    names, checked = run_example("\n".join(blocks("client.md", "python")))
    names["client"].close()
    assert checked == 18


def test_the_commands_examples_run(start, tmp_path):
    run_shell("\n".join(blocks("cli.md", "sh")), start(), tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_every_method_is_documented():
    for method in dir(Client):
        assert method.startswith("_") or re.search(rf"`{method}[`(]", PAGES["client.md"]), method


@pytest.mark.parametrize(
    "command",
    ["send", "show", "asset", "fit", "separate", "defaults", "delete", "incidents", "maintenance"],
)
def test_every_flag_is_documented(command, capsys):
    assert main([command, "--help"]) == 0
    flags = set(re.findall(r"(?<= )--[a-z-]+", capsys.readouterr().out))
    elsewhere = {"--help", *map(flag, TableOptions.model_fields)}
    assert "--url" in flags
    assert flags - elsewhere <= set(re.findall(r"`(--[a-z-]+)", PAGES["cli.md"]))


def test_every_exit_code_is_documented():
    assert re.findall(r"^\| (\d+) \|", PAGES["cli.md"], re.MULTILINE) == [
        str(code) for code in Exit
    ]
