"""`densio backup` and `densio restore`."""

import gzip
import json

import numpy as np
import pytest

from densio_service import Client
from densio_service.cli import archive, backup, main
from densio_service.cli.failures import CommandError
from tests.server import Server

NAMES = ["plant/7 °C", "-x", *(f"s{index}" for index in range(20))]
MAX_STREAMS = 30


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("source") / "data") as server, Client(server.url) as client:
        for seed, name in enumerate(NAMES):
            client.write(name, np.random.default_rng(seed).normal(size=200))
        client.declare("gear", model="markov", states=["N", "D"])
        client.write("gear", ["N", "D", "D"])
        yield server


@pytest.fixture(scope="module")
def spare(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("spare") / "data", max_streams=MAX_STREAMS) as server:
        yield server


@pytest.fixture
def target(spare):
    """A second server, without streams."""
    with Client(spare.url) as client:
        for stream in client.streams():
            client.delete(stream.name)
    return spare


def write_to(server, names):
    with Client(server.url) as client:
        client.write_many({name: [1.0] for name in names})


@pytest.fixture
def run(capsys):
    def run(command, file, server, *flags):
        code = main([command, str(file), "--url", server.url, "--json", *flags])
        printed = capsys.readouterr()
        return code, json.loads(printed.out) if printed.out else printed.err

    return run


@pytest.fixture
def saved(run, source, tmp_path, monkeypatch):
    monkeypatch.setattr(backup, "PAGE", 10)
    path = tmp_path / "streams.densio"
    assert run("backup", path, source) == (0, {"streams": 23, "bytes": path.stat().st_size})
    return path


def answers(server):
    with Client(server.url) as client:
        return {
            each.name: (each, client.get(f"/v1/streams/{each.name}/forecast"))
            for each in client.streams()
            if "/" not in each.name
        }


def test_a_restore_overwrites_only_when_told_and_can_be_rerun(run, source, saved, target):
    target.http.post("/v1/streams/s3/observations", json={"value": 1})
    code, first = run("restore", saved, target)
    assert (code, first["restored"], first["refused"]) == (5, 22, 1)
    assert first["reasons"] == ["s3: Another stream has this name. `--replace` overwrites it."]
    assert target.http.get("/v1/streams/s3").json()["count"] == 1

    target.http.delete("/v1/streams/s3")
    target.http.post("/v1/streams/s4/observations", json={"value": 1})
    assert run("restore", saved, target) == (
        0,
        {"restored": 1, "present": 22, "refused": 0, "reasons": []},
    )
    assert target.http.get("/v1/streams/s4").json()["count"] == 201
    assert run("restore", saved, target, "--replace")[1]["restored"] == 23
    assert answers(target) == answers(source)
    with Client(target.url) as client:
        assert client.summary(NAMES[0]).count == 200


def test_a_bad_file_is_refused_before_anything_changes(run, saved, target):
    whole = saved.read_bytes()
    inside = gzip.decompress(whole)
    for content, fault in [
        (whole[:-1], "is cut short"),
        (whole[: len(whole) // 2], "is cut short"),
        (gzip.compress(inside[: inside.rindex(b'{"streams"')]), "is cut short"),
        (whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:], "is damaged"),
        (whole + whole, "is damaged"),
        (gzip.compress(inside.replace(b":1}", b":2}", 1)), "is from a newer Densio"),
        (b"time,value\n", "is not a Densio backup"),
        (b"", "is not a Densio backup"),
    ]:
        saved.write_bytes(content)
        code, message = run("restore", saved, target)
        assert (code, f"streams.densio {fault}" in message) == (1, True)
    assert target.http.get("/v1/streams").json()["total"] == 0


def test_no_changed_byte_passes_for_other_content(tmp_path):
    streams = [archive.SavedStream("a", 1.5, b"one\n"), archive.SavedStream("b", 2.0, b"")]
    archive.write(path := tmp_path / "b", streams)
    whole, harmless = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 16]) + whole[place + 1 :])
        try:
            found = list(archive.read(path, "b", lambda _: None))
        except CommandError:
            continue
        assert found == streams
        harmless += 1
    assert 0 < harmless < 10  # gzip's date and other notes


def test_version_1_still_opens(tmp_path):
    content = b'{"densio_backup":1}\n{"name":"a","created":1.5,"size":2}\n{}\n{"streams":1}\n'
    (path := tmp_path / "b").write_bytes(gzip.compress(content))
    assert list(archive.read(path, "b", lambda _: None)) == [("a", 1.5, b"{}")]


def test_a_failed_backup_leaves_the_last_one_and_other_files_alone(run, source, saved):
    def failing():
        yield archive.SavedStream("a", 0, b"{}")
        raise KeyboardInterrupt

    whole = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        archive.write(saved, failing())
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (whole, [saved])
    saved.write_text("my notes")
    assert "is not a backup" in run("backup", saved, source)[1]
    assert "plain file" in run("backup", saved.parent, source)[1]
    assert saved.read_text() == "my notes"
    assert run("backup", saved, source, "--force")[1]["streams"] == 23


def test_a_restore_past_the_limit_names_it_and_what_was_left_out(run, saved, target, capsys):
    write_to(target, [f"other {index}" for index in range(MAX_STREAMS - 20)])
    code, told = run("restore", saved, target)
    assert (code, told["restored"], told["refused"]) == (5, 20, 3)
    with Client(target.url) as client:
        left_out = {*NAMES, "gear"} - {stream.name for stream in client.streams()}
    assert {reason.split(": ")[0] for reason in told["reasons"]} == left_out
    assert all("30 streams" in reason and "--max-streams" in reason for reason in told["reasons"])

    assert main(["restore", str(saved), "--url", target.url, "--replace"]) == 5
    summary = capsys.readouterr().out
    assert "20 restored, 3 not restored" in summary
    assert summary.count("--max-streams") == 3


@pytest.mark.parametrize(
    ("written", "restored", "lacking"),
    [([], 0, 23), (NAMES[:3], 0, 23), ([*NAMES, "gear", "new"], 0, 23), ([], 5, 18)],
    ids=["empty", "a few sensors are back", "all sensors are back", "partly restored"],
)
def test_a_server_that_lost_its_streams_replaces_no_backup_unless_forced(
    run, saved, target, written, restored, lacking
):
    if written:
        write_to(target, written)
    with Client(target.url) as client:
        for stream in list(archive.read(saved, "", lambda _: None))[:restored]:
            client.import_stream(stream.name, stream.export)
    whole = saved.read_bytes()
    code, message = run("backup", saved, target)
    assert (code, f"lacks {lacking} of its 23 streams" in message) == (1, True)
    assert "--force" in message
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (whole, [saved])
    assert run("backup", saved, target, "--force")[1]["streams"] == len(written) + restored


def test_nightly_backups_follow_ordinary_changes(run, saved, target):
    run("restore", saved, target)
    with Client(target.url) as client:
        for deleted, left in (NAMES[:8], 15), (NAMES[8:12], 11):
            for name in deleted:
                client.delete(name)
            assert run("backup", saved, target)[1]["streams"] == left
        client.reset("gear")
    write_to(target, NAMES)
    assert run("backup", saved, target)[1]["streams"] == 23


def test_a_damaged_or_newer_backup_is_not_given_up_lightly(run, source, saved, target):
    whole = saved.read_bytes()
    saved.write_bytes(whole[: len(whole) // 2])
    assert "is left as it was" in run("backup", saved, target)[1]
    assert run("backup", saved, source)[0] == 0
    saved.write_bytes(gzip.compress(b'{"densio_backup":2}\n'))
    assert "--force" in run("backup", saved, source)[1]


def test_a_first_backup_may_be_empty(run, target, tmp_path):
    (path := tmp_path / "made by mktemp").touch()
    assert [run("backup", path, target)[1]["streams"] for _ in range(2)] == [0, 0]
