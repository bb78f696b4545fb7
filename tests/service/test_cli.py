"""The commands, as a user runs them."""

import io
import json
import os
import socket
import subprocess
import sys
import time
from importlib.metadata import version
from typing import NamedTuple

import numpy as np
import pytest
from scipy.io import wavfile

import densio
from densio_service import Client
from densio_service.cli import main, serve
from densio_service.cli.failures import with_flags
from tests.server import DENSIO, environment

RNG = np.random.default_rng(0)
SAMPLE = RNG.normal(50, 5, 400).round(3)
SOURCES = np.column_stack([np.sin(np.arange(3000) / 7), RNG.laplace(size=3000)])
MIXED = SOURCES @ [[1, 0.5], [0.3, 1]]
TABLE = "time,flow,mode\n" + "".join(
    f"2024-03-01T12:{minute:02}:00Z,{minute / 4},{'on' if minute % 3 else 'off'}\n"
    for minute in range(60)
)


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def server(embedded):
    """The commands go through the client, whose own tests cover a cluster."""
    return embedded


@pytest.fixture
def run(server, tmp_path, monkeypatch, capsys):
    """Runs a command in this process, in a folder with a few files, against the shared server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DENSIO_URL", server.url)
    monkeypatch.delenv("DENSIO_TOKEN", raising=False)
    (tmp_path / "table.csv").write_text(TABLE)
    np.save("sample.npy", SAMPLE)
    np.save("mixed.npy", MIXED)

    def run(*arguments, stdin=b"", tty=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        sys.stdin.isatty = lambda: tty
        code = main(list(arguments))
        out, err = capsys.readouterr()
        return Ran(
            code, out, "".join(line for line in err.splitlines(True) if "Compiling" not in line)
        )

    return run


@pytest.fixture
def client(server):
    with Client(server.url) as opened:
        yield opened


def test_send_tells_what_was_read_and_twice_changes_nothing(run, client, name):
    code, out, err = run("send", "table.csv", "--prefix", f"{name} ")
    assert (code, err) == (0, "")
    for fact in "120 learned", "60 rows", f"densio show '{name} flow'":
        assert fact in out
    again = json.loads(run("send", "-", "--prefix", f"{name} ", "--json", stdin=TABLE.encode()).out)
    assert (again["duplicate"], again["count"], again["table"]["time"]) == (120, 120, ["time"])
    more = run("send", "-", "--prefix", f"{name} ", stdin=b"flow\n1\n2\n")
    assert "join 60 earlier readings" in more.out


def test_send_to_one_stream_with_some_rejected(run, client, name):
    client.declare(name, states=["on", "idle"])
    code, out, _ = run("send", "table.csv", "--stream", name, "--value", "mode")
    assert (code, client.summary(name).count) == (5, 40)
    assert "Line 2: 'off' is not one of the stream's declared states" in out
    assert "and 17 more" in out


def test_table_flags_reach_the_server_as_given(run, client, name):
    table = b"day\tclock\ta\tb\tc\n2024-03-01\t12:00\t1,5\t2\t3\n2024-03-01\t12:01\t2,5\tn\t3\n"
    flags = "--delimiter tab --decimal , --time day,clock --columns a,b --missing n"
    arguments = *flags.split(), "--timezone", "Europe/Paris", "--prefix", name, "--json"
    sent = json.loads(run("send", "-", *arguments, stdin=table).out)
    assert (sent["accepted"], sent["missing"]) == (3, 1)
    times, values = client.recent(f"{name}a")
    assert (times[0], list(values)) == (1709290800, [1.5, 2.5])


def test_an_ambiguous_date_names_the_flag_that_settles_it(run, client, name):
    table = b"date,x\n01/02/2024,1\n01/03/2024,2\n"
    code, _, err = run("send", "-", "--stream", name, stdin=table)
    assert (code, "01/02/2024" in err, "--dayfirst" in err) == (1, True, True)
    assert run("send", "-", "--stream", name, "--no-dayfirst", stdin=table).code == 0
    assert np.diff(client.recent(name)[0]) == [86_400]


@pytest.mark.parametrize(
    ("told", "shown"),
    [
        ("Choose one with `value`.", "Choose one with `--value`."),
        ("Add ?precision=ms.", "Add `--precision ms`."),
        ("Give `date_format=%y`.", "Give `--date-format %y`."),
        ("Set `dayfirst=true` or `dayfirst=false`.", "Set `--dayfirst` or `--no-dayfirst`."),
        ("The time is 'a value=3'.", "The time is 'a value=3'."),
    ],
)
def test_the_servers_options_are_spelled_as_flags(told, shown):
    assert with_flags(told) == shown


DISTRIBUTIONS = {
    "density": (SAMPLE, "median"),
    "tiny": (SAMPLE * 1e-200, "e-199"),
    "far": (SAMPLE + 1e12, "10000000000"),
    "constant": ([7], "100.0%"),
    "counts": (RNG.poisson(30, 5000), "median"),
    "rain": (RNG.exponential(size=2000) * (RNG.random(2000) < 0.3), "exactly"),
    "labels": ([f"label {i % 30}" for i in range(300)], "14 others"),
}


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_show_draws_any_distribution(run, client, name, distribution, tmp_path):
    values, expected = DISTRIBUTIONS[distribution]
    client.write(name, values)
    code, out, err = run("show", name, "--plot", "distribution.png")
    assert (code, err) == (0, "")
    assert expected in out
    assert f"{len(values):,} learned" in out
    assert (tmp_path / "distribution.png").read_bytes().startswith(b"\x89PNG")


def test_a_charts_peak_stands_over_its_value(run, client, name):
    client.declare(name, edges=[0, 19, 21, 100])
    client.write(name, np.tile([10, 20, 20, 20, 60], 100))
    lines = run("show", name).out.splitlines()
    top, numbers = lines[2], lines[lines.index("", 2) - 1]
    assert top.index("█") <= numbers.index(" 20 ") + 2 <= top.rindex("█") < top.index("█") + 5


def test_show_as_json_and_as_a_list(run, client, name):
    client.write_many({"a": SAMPLE, "b": [1]}, prefix=name)
    client.declare(f"{name}c")
    shown = json.loads(run("show", f"{name}a", "--steps", "2", "--json").out)
    assert shown.items() >= (client.evaluate(f"{name}a", steps=2) | {"accepted": 400}).items()
    assert "no readings yet" in run("show", f"{name}c").out
    assert f"Did you mean '{name}a'" in run("show", name).err
    rows = run("show", "--search", name, "--limit", "2").out.splitlines()[1:]
    assert [row.split()[:3] for row in rows] == [
        [f"{name}a", "numbers", "400"],
        [f"{name}b", "numbers", "1"],
    ]
    assert len(json.loads(run("show", "--search", name, "--json").out)["streams"]) == 3


def test_show_tells_of_events_and_marks_the_stream(run, client, name):
    client.write_many({"calm": SAMPLE, "hot": [*SAMPLE, 500]}, prefix=name)
    assert "outlier: 500 where" in run("show", f"{name}hot").out
    assert "Events" not in run("show", f"{name}calm").out
    shown = json.loads(run("show", f"{name}hot", "--json").out)
    assert shown["events"] == client.get(f"/v1/streams/{name}hot/events")["events"] != []
    rows = run("show", "--search", name, "--sort", "surprise").out.splitlines()[1:]
    assert [row.split()[-1] for row in rows] == ["outlier", "normal"]
    assert (
        run("show", "--search", name, "--status", "outlier").out.splitlines()[1].split()
        == rows[0].split()
    )
    assert run("show", "--search", name, "--status", "silent").err == "No stream matches.\n"


def test_an_old_file_fills_in_the_past_and_any_span_can_be_read(run, client, name):
    client.declare(name, unit="kPa")
    times = time.time() // 1 - 7200 + np.arange(401)
    client.write(name, [*SAMPLE, 500], times)
    assert "60 learned" in run("send", "table.csv", "--stream", name, "--value", "flow").out
    old = run("show", name, "--to", "-7d").out
    assert old.startswith(f"{name}  60 readings to -7d, in kPa")
    assert "461 readings from 2024-03-01T12:00:00Z to 20" in old
    assert "outlier" not in old
    assert "outlier: 500" in run("show", name, "--from", "-3h", "--to=now").out
    shown = json.loads(run("show", name, "--from", "-3h", "--to", f"{times[-2]}", "--json").out)
    assert (shown["count"], round(shown["mean"]), shown["events"]) == (400, 50, [])
    printed = run("readings", name, "--from", "2024-03-01T12:58:00Z", "--to", "-7d").out
    assert printed == "time,value\n1709297880.0,14.5\n1709297940.0,14.75\n"
    whole = run("readings", name).out.encode()
    assert "461 sent before" in run("send", "-", "--stream", name, stdin=whole).out


def test_fit_and_separate_take_a_span_of_streams(run, client, name):
    times = 1.7e9 + np.arange(3000)
    client.write_many(dict(enumerate(MIXED.T)), times, prefix=name)
    span = "--stream", f"{name}0", "--from", "1700000500", "--to", "-7d"
    fitted = json.loads(run("fit", *span, "--method", "kernel", "--low", "-99", "--json").out)
    assert fitted["mean"] == densio.fit(MIXED[500:, 0], "kernel", bounds=(-99, None)).mean()
    assert "2,499 pairs" in run("fit", *span, "--method", "transition", "--plot", "t.png").out
    code, out, _ = run("separate", *span, "--stream", f"{name}1", "-o", "s.csv")
    saved = np.loadtxt("s.csv", delimiter=",", skiprows=1)
    assert (code, "2,500 rows" in out, saved[:, 0].tolist()) == (0, True, times[500:].tolist())
    assert np.abs(np.corrcoef(saved[:, 1:].T, SOURCES[500:].T)[:2, 2:]).max(axis=0).min() > 0.99


def test_defaults_rename_and_delete(run, client, name):
    client.write_many(dict.fromkeys("abcd", 1), prefix=name)
    assert '{"unit":"kPa"}' in run("defaults", name, '{"unit": "kPa"}').out
    assert json.loads(run("defaults", "--json").out)[name] == {"unit": "kPa"}
    assert run("rename", f"{name}a", f"{name}e") == run("delete", f"{name}b") == (0, "", "")
    assert [(s.name[-1], s.unit) for s in client.streams(name)] == [(x, "kPa") for x in "cde"]
    assert name not in run("defaults", name, "--delete").out

    code, _, err = run("delete", "--prefix", name, stdin=b"y\n")
    assert (code, "`--yes` deletes 3 streams" in err) == (1, True)
    assert "Deleted 1 stream" in run("delete", "--prefix", f"{name}c", "--yes").out
    for answer, left in (b"\n", 2), (b"", 2), (b"y\n", 0):
        assert "Delete 2 streams" in run("delete", "--prefix", name, stdin=answer, tty=True).err
        assert len(client.streams(name)) == left


def test_names_and_labels_stay_text(run, client, name):
    name += "[bold]:smile:[/x] $\\nope$ 温"
    client.write(name, "[link=x]$\\nope$")
    assert name in run("show", "--search", name).out
    assert "[link=x]$\\nope$" in run("show", name, "--plot", "distribution.svg").out
    code, out, _ = run("fit", "-", stdin=b'{"a\\u001b[2Jb": 1}\n' * 3)
    assert (code, "\x1b" in out) == (0, False)
    assert run("fit", "\x1b[2J\n").err == "densio: \\x1b[2J : No such file or directory.\n"


def test_fit_is_the_librarys(run, tmp_path):
    code, out, _ = run(
        "fit", "sample.npy", "--low", "0", "-o", "m.json", "--json", "--plot", "f.pdf"
    )
    own = densio.fit(SAMPLE, bounds=(0, None))
    assert (code, json.loads(out)["mean"]) == (0, own.mean())
    assert densio.Fit.from_json((tmp_path / "m.json").read_text()).pdf(50) == own.pdf(50)
    lines = "".join(f"{x}\n" for x in SAMPLE).encode()
    assert "400 values" in run("fit", "-", stdin=lines).out


def test_a_transition_fit_follows_the_value_given(run):
    np.save("wave.npy", SOURCES[:, 0] + SOURCES[:, 1] / 50)
    arguments = "fit", "wave.npy", "--method", "transition", "--given", "-0.5"
    assert json.loads(run(*arguments, "--json").out)["mean"] == pytest.approx(-0.5, abs=0.1)
    assert "2,999 pairs" in run(*arguments).out


def test_separate_takes_and_gives_sound(run, tmp_path):
    for side, channel in zip("lr", MIXED.T, strict=True):
        wavfile.write(f"{side}.wav", 8000, (2000 * channel).astype(np.int16))
    code, out, _ = run("separate", "l.wav", "r.wav", "-o", "s.wav", "--plot", "s.png")
    rate, found = wavfile.read("s.wav")
    assert (code, rate, "2 sources in 2 channels" in out) == (0, 8000, True)
    assert np.abs(np.corrcoef(found.T, SOURCES.T)[:2, 2:]).max(axis=0).min() > 0.99


def test_separate_keeps_a_tables_times(run, tmp_path):
    rows = np.column_stack([1.7e9 + np.arange(3000), MIXED])
    np.savetxt("m.csv", rows, "%.6f", ",", header="time,left,right", comments="")
    told = json.loads(run("separate", "m.csv", "-o", "s.csv", "--model", "m.json", "--json").out)
    saved = np.loadtxt("s.csv", delimiter=",", skiprows=1)
    model = densio.Separation.from_json((tmp_path / "m.json").read_text())
    assert (told["channels"], told["rows"]) == (["left", "right"], 3000)
    np.testing.assert_allclose(
        saved - rows * [1, 0, 0], np.c_[[0] * 3000, model.transform(MIXED)], atol=1e-4
    )


@pytest.mark.parametrize(
    ("command", "code", "cause"),
    [
        ("", 2, "COMMAND"),
        ("fir", 2, "fit, separate"),
        ("fit", 2, "FILE"),
        ("separate", 2, "FILE"),
        ("fit sample.npy mixed.npy", 2, "Too many arguments"),
        ("fit sample.npy --kernals 2", 2, "--kernals. Did you mean --kernels?"),
        ("fit sample.npy --kernels 2.6", 2, "--kernels"),
        ("fit sample.npy --method transition --hidden 2", 2, "--hidden does not go"),
        ("separate mixed.npy --solver guess", 2, "--solver: Input should be 'newton'"),
        ("show boiler --steps 2.6", 2, "--steps"),
        ("serve --port many", 1, "--port"),
        ("demo --port 70000", 1, "--port"),
        ("fit nowhere.csv", 1, "nowhere.csv: No such file"),
        ("send .", 1, "Is a directory"),
        ("fit -", 1, "no rows"),
        ("send -", 1, "no rows"),
        ("fit mixed.npy --kernels 2", 1, "shape (3000, 2)"),
        ("fit sample.npy --high 0", 1, "outside the bounds"),
        ("fit sample.npy --kernels many", 2, "--kernels"),
        ("fit sample.npy --kernels 3 --hidden 2", 2, "not a kernel fit"),
        ("fit sample.npy --sheet x", 2, "--sheet is for tables"),
        ("fit sample.npy --given 1", 2, "--method transition"),
        ("fit sample.npy --method transition --low 0", 2, "--low"),
        ("fit sample.npy --plot nowhere/a.png", 2, "no folder"),
        ("fit table.csv --value pressure", 1, "pressure"),
        ("separate sample.npy", 1, "channel"),
        ("separate mixed.npy sample.npy", 1, "same length"),
        ("separate mixed.npy -o sources.mp3", 2, ".wav"),
        ("separate mixed.npy -o mixed.npy", 2, "is the input"),
        ("send table.csv --timezone Mars", 2, "--timezone"),
        ("send table.csv --stream ..", 1, "cannot name a stream"),
        ("show --url nowhere", 1, "must look like"),
        ("show --steps 2", 2, "name of a stream"),
        ("show --limit 0", 1, "limit"),
        ("show --from -7d", 2, "name of a stream"),
        ("show --status happy", 2, "--status"),
        ("show boiler --from -7d --steps 2", 2, "span"),
        ("readings boiler --from yesterday", 1, "RFC 3339"),
        ("readings nowhere", 1, "no stream named"),
        ("fit sample.npy --stream boiler", 2, "either"),
        ("fit sample.npy --to -1h", 2, "need --stream"),
        ("fit --stream boiler --value x", 2, "--value is for tables"),
        ("separate --stream nowhere --stream never", 1, "no stream named"),
        ("defaults plant/", 2, "either"),
        ("defaults plant/ keep=5", 2, "JSON"),
        ('defaults plant/ {"kept":5}', 1, "kept"),
        ('defaults plant/ {"prefix":5}', 1, "prefix"),
        ("delete", 2, "either"),
        ("delete boiler --prefix b", 2, "either"),
    ],
)
def test_a_failure_is_one_line(run, command, code, cause):
    ran = run(*command.split())
    assert (ran.code, ran.out, ran.err.count("\n")) == (code, "", 1)
    assert ran.err.startswith("densio: ")
    assert cause in ran.err


@pytest.mark.parametrize(
    "command",
    [
        "serve --help",
        "demo --help",
        "show --token s3cret --help",
        "--token=s3cret show",
        "show --tokn=s3cret",
        "serve --tokn s3cret",
        "serve --token half s3cret",
        "serve --token -s3cret",
        "serve --token s3cret --port many",
        "serve --token s3cret --read-token s3cret",
        "serve --nats ann:s3cret@127.0.0.1",
        "demo --read-token s3cret",
    ],
)
def test_no_token_shows_in_help_or_errors(run, monkeypatch, command):
    monkeypatch.setenv("DENSIO_TOKEN", "s3cret")
    _, out, err = run(*command.split())
    assert out + err
    assert "s3cret" not in out + err


@pytest.mark.parametrize(
    ("flags", "variable", "fsync"),
    [("", "", True), ("--no-fsync", "", False), ("", "false", False), ("--fsync", "false", True)],
)
def test_serve_takes_flags_over_variables(run, monkeypatch, flags, variable, fsync):
    started = []
    monkeypatch.setattr(serve, "run_server", started.append)
    monkeypatch.setenv("DENSIO_FSYNC", variable)
    monkeypatch.setenv("DENSIO_WORKERS", "7")
    assert run("serve", *flags.split()).code == 0
    assert [(settings.fsync, settings.workers) for settings in started] == [(fsync, 7)]


def test_words_that_a_parser_might_interpret_stay_text(run, client, name):
    table = b"none,null\n1,-9999\n2,5\n"
    flags = "--time", "none", "--value", "null", "--missing", "-9999", "--json"
    sent = json.loads(run("send", "-", f"--stream=-{name}", *flags, stdin=table).out)
    assert (sent["accepted"], sent["missing"]) == (1, 1)
    assert "1 learned" in run("show", "--", f"-{name}").out
    assert "no stream named 'none'" in run("show", "none").err


def test_no_server_and_no_access(run, start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        code, _, err = run(
            "send", "table.csv", "--url", f"http://127.0.0.1:{closed.getsockname()[1]}"
        )
    assert (code, "densio serve" in err, err.count("\n")) == (3, True, 1)
    url = start(token="writes", read_token="reads").url
    assert run("show", "--url", url).code == 4
    assert run("show", "--url", url, "--token", "reads").code == 0
    assert run("send", "table.csv", "--url", url, "--token", "reads").code == 4


def test_a_plot_without_matplotlib_says_how_to_get_it(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    code, _, err = run("fit", "sample.npy", "--plot", "a.png")
    assert (code, "pip install matplotlib" in err) == (2, True)


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["show", "--json"]])
def test_what_computes_nothing_loads_no_compiler(server, arguments):
    settings = environment(url=server.url) | {"PYTHONPROFILEIMPORTTIME": "1"}
    done = subprocess.run([DENSIO, *arguments], env=settings, capture_output=True, check=True)
    loaded = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "cyclopts" in loaded
    assert not loaded & {"numba", "scipy", "pandas", "matplotlib", "fastapi"}


def test_the_version(run):
    assert run("--version") == (0, f"{version('densio')}\n", "")


def test_a_plain_terminal_and_a_closed_pipe(server, client, name):
    client.write(f"{name}é", SAMPLE)
    command, settings = [DENSIO, "show", f"{name}é"], environment(url=server.url)
    ascii_only = settings | {"PYTHONIOENCODING": "ascii"}
    assert b"####" in subprocess.check_output(command, env=ascii_only)
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*command, "--json"], env=settings, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_only_a_run_that_compiles_says_so(tmp_path):
    (tmp_path / "probe.py").write_text(
        "from densio.numerics.jit import jit\n"
        "from densio_service.compiling import notice_of_compiling\n"
        "@jit\ndef double(x): return 2 * x\n"
        "with notice_of_compiling(print): double(1), double(1.0)\n"
    )
    command = [sys.executable, tmp_path / "probe.py"]
    settings = environment() | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    notices = [subprocess.check_output(command, env=settings).count(b"Compiling") for _ in "12"]
    assert notices == [1, 0]
