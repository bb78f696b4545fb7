"""Real kills, a really full file system, and data that must not be touched."""

import re
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import psutil
import pytest

from densio_service.storage.watermark import read_watermark
from tests.nats import until
from tests.programs import program
from tests.server import DENSIO, environment
from tests.writers import HABITS, HastyServer, Writers


def served_arrays(http, name):
    return http.get(f"/v1/streams/{name}/export").json()["arrays"]


def until_log_is_trimmed(server):
    sizes = [0.0]

    def has_shrunk():
        metrics = server.http.get("/metrics").text
        sizes.append(float(re.search(r"^densio_log_bytes (.+)", metrics, re.MULTILINE)[1]))
        return sizes[-1] < sizes[-2]

    until(has_shrunk)


def refusal_to_start(folder):
    command = [DENSIO, "serve", "--port", "0", "--data-dir", folder]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    return result.stderr


def edit(server, statement):
    with closing(sqlite3.connect(server.folder / "densio.db")) as db, db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize(("fsync", "kills"), [(False, 1), (True, 2)])
def test_kills_under_concurrent_writes_lose_and_double_nothing(tmp_path, fsync, kills):
    with HastyServer(tmp_path / "data", snapshot_bytes=1, fsync=fsync) as server:
        with Writers(len(HABITS), [server]) as writers:
            until_log_is_trimmed(server)
            for _ in range(kills):
                writers.progress(15)
                server.restart(signal.SIGKILL)
            writers.until(lambda: writers[0].has_merged_chunks(server.http))
        server.restart(signal.SIGKILL)
        for writer in writers:
            assert len(writer.sent) > 5000
            writer.verify([server])
        server.stop(signal.SIGKILL)
    assert edit(server, "SELECT sequence FROM trimmed") > [(0,)]


def test_every_kind_of_change_survives_a_kill_and_a_stop(start):
    server = start()

    def everything():
        names = [summary["name"] for summary in server.http.get("/v1/streams").json()["streams"]]
        return {name: server.http.get(f"/v1/streams/{name}/export").content for name in names}

    for name in "abcd":
        server.http.post(f"/v1/streams/{name}/observations", json={"values": [1, None, 2.5]})
    server.restart()
    server.http.delete("/v1/streams/a")
    server.http.post("/v1/streams/b/reset")
    server.http.put("/v1/streams/c", json={"frozen": True, "keep": 2})
    server.http.post("/v1/streams/e/import", content=everything()["d"])
    before = everything()
    assert sorted(before) == [*"bcde"]
    for how in signal.SIGKILL, signal.SIGINT:
        server.restart(how)
        assert everything() == before
    server.stop()
    assert edit(server, "SELECT count(*) FROM log") == [(0,)]
    assert server.log.read_text() == ""


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")
def test_a_full_disk_gives_503_and_memory_stays_with_the_log(start):
    server = start()
    http, process = server.http, psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (300_000, psutil.RLIM_INFINITY))
    write = {"url": "/v1/streams/s/observations", "json": {"values": list(range(1000))}}
    accepted = 1000 * sum(http.post(**write).is_success for _ in range(200))
    refused = http.post(**write)
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "5")
    assert http.get("/healthz").status_code == 503
    assert http.get("/v1/streams/s/pdf").json()["count"] == accepted > 0
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert any(time.sleep(0.1) or http.get("/healthz").is_success for _ in range(300))
    assert http.post(**write).json()["count"] == accepted + 1000
    before = served_arrays(http, "s")
    server.restart(signal.SIGKILL)
    assert served_arrays(server.http, "s") == before


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux's prlimit")
def test_a_stop_on_a_full_disk_loses_nothing(start):
    server, write = start(), {"url": "/v1/streams/s/observations", "json": {"values": [1] * 9000}}
    server.http.post(**write)
    size = (server.folder / "densio.db").stat().st_size  # so that it cannot take in its own log
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (size, size))
    server.restart()
    assert server.http.post(**write).json()["count"] == 18_000


def test_a_second_server_refuses_the_folder(embedded):
    assert "Another server" in refusal_to_start(embedded.folder)


def test_a_server_that_holds_less_than_it_acknowledged_refuses_to_start(start):
    server, write = start(), {"url": "/v1/streams/s/observations", "json": {"value": 1}}
    watermark, wal = server.folder / "densio.acknowledged", server.folder / "densio.db-wal"
    for _ in range(100):
        server.http.post(**write)
    until(lambda: read_watermark(watermark) >= 100)
    server.stop(signal.SIGKILL)
    frames = bytearray(wal.read_bytes())
    frames[len(frames) // 2] ^= 1
    wal.write_bytes(frames)
    assert f"delete {watermark} to go on" in refusal_to_start(server.folder)
    assert wal.read_bytes() == frames
    watermark.unlink()
    server.start()
    assert 1 < server.http.post(**write).json()["count"] < 100


def traced(start, tmp_path, use, **settings):
    """A letter for each system call of a server's, in order, while it is used.

    W: a write to SQLite's log. F: a flush of it, once complete. A: an answer. M: a write of the
    watermark. J: a flush of a job's file or folder.
    """
    trace, calls = tmp_path / "trace", "trace=pwrite64,write,writev,fsync,fdatasync"
    strace = [program("strace"), "-D", "-f", "-y", "-z", "--seccomp-bpf", "-e", calls, "-o", trace]
    server = start(under=strace, **settings)
    use(server)
    server.http.get("/none")  # The call that is under way at the kill is not traced.
    server.stop(signal.SIGKILL)
    until(lambda: "SIGKILL" in trace.read_text())
    patterns = {
        "W": r"pwrite64\(.*-wal>",
        "F": r"sync\(.*-wal>",
        "A": r"write.*HTTP/1.1 20",
        "M": r"write\(.*acknowledged>",
        "J": r"sync\(.*/jobs",
    }
    lines = trace.read_text().partition("Serving on")[2].splitlines()
    return "".join(key for line in lines for key in patterns if re.search(patterns[key], line))


def write_twenty(server):
    for value in range(20):
        server.http.post("/v1/streams/s/observations", json={"value": value})
    until(lambda: read_watermark(server.folder / "densio.acknowledged") >= 20)


def test_by_default_writes_and_jobs_are_flushed_before_they_are_answered(start, tmp_path):
    def use(server):
        write_twenty(server)
        server.http.post("/v1/fits", json={"values": [1, 2, 4]})

    *writes, job, _ = traced(start, tmp_path, use).replace("M", "").split("A")
    assert len(writes) == 20
    assert all(re.fullmatch("[WF]*WF+", calls) for calls in writes), writes
    assert job.count("J") >= 5  # its input and record, its folder after each, and the folder above


def test_without_fsync_only_the_watermark_waits_for_a_flush(start, tmp_path):
    calls = traced(start, tmp_path, write_twenty, fsync=False)
    assert calls.count("A") == 20 > calls.count("F")
    assert "F" in calls.rpartition("W")[2].rpartition("M")[0], calls
    assert all("F" in before for before in calls.split("M")[:-1]), calls
