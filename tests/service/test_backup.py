"""`densio backup` and `densio restore`."""

import gzip
import json
import tracemalloc

import numpy as np
import pytest

from densio_service import Client, limits
from densio_service.cli import archive, main, remote
from densio_service.cli.failures import CommandError
from densio_service.core.chunks import Readings, compress
from tests.nats import until
from tests.replicas import Replicas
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
        for prefix in client.defaults():
            client.delete_defaults(prefix)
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
def saved(run, source, tmp_path):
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


def write_history(client, name, size):
    """Values and times that hardly compress. Returns once most are in chunks."""
    rng = np.random.default_rng(size)
    client.declare(name, frozen=True)  # Learning them would only take time.
    client.write(name, rng.normal(size=size), 1e9 + rng.uniform(0, 1e8, size))
    until(lambda: client.summary(name).history.bytes > 8 * size)


def test_history_moves_into_a_cluster_and_back(run, target, shared_nats, tmp_path):
    def histories(server):
        with Client(server.url) as client:
            return {
                each.name: (client.export_csv(each.name), client.events(each.name, 0))
                for each in client.streams()
            }

    with Client(target.url) as client:
        for name in "abcd":  # Some for each shard, and more than fits a NATS message.
            write_history(client, name, 100_000)
        values = np.random.default_rng(0).normal(size=40_000)
        values[500::250] = 50
        client.declare("events", false_events=1000)
        client.write("events", values, 1e9 + np.arange(40_000))
        client.write("labels", ["on", None, "off"] * 14_000, 1e9 + np.arange(42_000))
        until(lambda: all(stream.history.bytes for stream in client.streams()))
    expected = histories(target)
    assert len(expected["events"][1]) > limits.RECENT_EVENTS
    with Replicas(shared_nats, tmp_path) as replicas:
        cluster, other = replicas.start("0/2", "1/2")
        for old, new in (target, cluster), (other, target):
            assert run("backup", tmp_path / "moved", old)[0] == 0
            assert run("restore", tmp_path / "moved", new, "--replace")[1]["restored"] == 6
            assert histories(new) == expected


def test_defaults_are_restored_but_change_no_other_stream_unasked(run, target, tmp_path):
    defaults = {"a/": {"keep": 2_000_000, "model": "markov", "states": [0, 1]}, "b/": {"keep": 1}}
    with Client(target.url) as client:
        for prefix, fields in defaults.items():
            client.set_defaults(prefix, **fields)
        client.write("a/saved", [0, 1])
        run("backup", path := tmp_path / "saved", target)
        client.delete("a/saved")
        for prefix in defaults:
            client.delete_defaults(prefix)
        client.write("b/other", [1, 2, 3])
        for _ in range(2):
            code, told = run("restore", path, target)
            assert (code, told["refused"], "'b/'" in told["reasons"][0]) == (5, 1, True)
        assert [(s.keep, s.history.readings) for s in client.streams()] == [
            (2_000_000, 2),
            (limits.KEEP, 3),
        ]
        assert run("restore", path, target, "--replace")[0] == 0
        assert client.defaults() == defaults


def test_large_histories_pass_the_body_limit_and_one_at_a_time(run, start, tmp_path, monkeypatch):
    server = start(max_body_bytes=2**20)
    with Client(server.url) as client:
        write_history(client, "original", 150_000)
        export = client.export_stream("original")
        assert len(export) > 2**20
        for copy in range(15):
            client.import_stream(f"copy {copy}", export)
    monkeypatch.setattr(remote, "BYTES_AT_ONCE", 2**20)
    for command in ("backup", "--force"), ("restore", "--replace"):
        tracemalloc.start()
        code, _ = run(command[0], tmp_path / "large", server, command[1])
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (code, peak < 6 * len(export)) == (0, True), peak / len(export)


def test_the_limits_on_an_export_fit_the_longest_history():
    rng, size = np.random.default_rng(0), 2**15
    values = rng.integers(0, 0x7FF0 << 48, size).view(float) * rng.choice([-1, 1], size)
    chunk = compress(
        Readings(
            np.sort(rng.uniform(0, 2e9, size)), values, np.zeros(size, int), np.ones(size, bool)
        )
    )
    in_base64 = len(chunk) / size * limits.MAX_KEEP * 4 / 3
    assert 2 * in_base64 < limits.EXPORT_BYTES <= archive.MAX_EXPORT_BYTES


def test_a_bad_file_is_refused_before_anything_changes(run, saved, target):
    whole = saved.read_bytes()
    inside = gzip.decompress(whole)
    for content, fault in [
        (whole[:-1], "is cut short"),
        (whole[: len(whole) // 2], "is cut short"),
        (gzip.compress(inside[: inside.rindex(b'{"streams"')]), "is cut short"),
        (whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:], "is damaged"),
        (whole + whole, "is damaged"),
        (gzip.compress(inside.replace(b":1,", b":2,", 1)), "is from a newer Densio"),
        (b"time,value\n", "is not a Densio backup"),
        (b"", "is not a Densio backup"),
    ]:
        saved.write_bytes(content)
        code, message = run("restore", saved, target)
        assert (code, f"streams.densio {fault}" in message) == (1, True)
    assert target.http.get("/v1/streams").json()["total"] == 0


def test_no_changed_byte_passes_for_other_content(tmp_path):
    streams = [archive.SavedStream("a", 1.5, b"one\n"), archive.SavedStream("b", 2.0, b"")]
    archive.write(path := tmp_path / "b", streams, archive.FileHeader(archive.VERSION))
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
        archive.write(saved, failing(), archive.FileHeader(archive.VERSION))
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (whole, [saved])
    saved.write_text("my notes")
    assert "is not a Densio backup" in run("backup", saved, source)[1]
    assert "plain file" in run("backup", saved.parent, source)[1]
    assert saved.read_text() == "my notes"
    assert run("backup", saved, source, "--force")[1]["streams"] == 23


def test_a_stream_that_is_renamed_during_a_backup_is_saved(run, target, tmp_path, monkeypatch):
    def rename_first(*arguments):
        target.http.post("/v1/streams/old/rename?to=new")
        return remote.map_concurrently(*arguments)

    write_to(target, ["old", "other"])
    monkeypatch.setattr("densio_service.cli.backup.map_concurrently", rename_first)
    assert run("backup", tmp_path / "b", target)[0] == 0
    names = [stream.name for stream in archive.read(tmp_path / "b", "b", lambda _: None)]
    assert names == ["other", "new"]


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
