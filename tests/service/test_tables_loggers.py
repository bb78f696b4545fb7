"""Loggers' files: each kind gives its readings, or a refusal whose remedy works."""

import gzip
import io
import json
import re
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from densio_service import Client
from densio_service.cli import main
from densio_service.errors import Problem
from densio_service.formats import wav
from densio_service.formats.tables import TableOptions, limits, read_table
from tests.tables import read_streams
from tests.workbooks import archive, xlsx

MOMENTS = [datetime(2026, 3, 14, 8, tzinfo=UTC) + timedelta(hours=n) for n in range(20)]
VALUES = [round(n * n % 17 + 0.25, 2) for n in range(20)]
READINGS = [(at.timestamp(), x) for at, x in zip(MOMENTS, VALUES, strict=True)]


def log(heading, row, hours=0, step=1):
    """`row` is a format of the time `t`, on a clock `hours` ahead, the value `x` and its count."""
    times = (at + timedelta(hours=hours) for at in MOMENTS)
    rows = [
        row.format(t=t, x=x, n=n, j=t.timetuple().tm_yday, hm=100 * t.hour)
        for n, (t, x) in enumerate(zip(times, VALUES, strict=True), 1)
    ]
    return "\n".join([*filter(None, [heading]), *rows[::step]]) + "\n"


def as_parquet(**columns):
    parquet.write_table(pa.table(columns), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with read_table(path, TableOptions(**options)) as table:
            return read_streams(table)

    return read


@pytest.fixture
def server(embedded):
    return embedded


ISO = "{t:%Y-%m-%d %H:%M},{x}"
PLAIN = log("time,v", ISO)
KINDS = {
    "named parts": log("Year,Month,Day,Hour,Minute,v", "{t.year},{t.month},{t.day},{t.hour},0,{x}"),
    "newest first": log("#YY MM DD hh v\n#yr mo dy hr degC", "{t:%Y %m %d %H} {x}", step=-1),
    "day of year": log("Year,DOY,MST,v", "{t.year},{j},{hm},{x}", -7),
    "parts and a clock": log("Day;Month;Year;Time;v", "{t:%d;%m;%Y;%H:%M};{x}"),
    "parts in any language": log("Vuosi,Kk,Pv,Tunti,v", "{t:%Y,%m,%d,%H},{x}"),
    "units, but none of time": log("time,v\n-,unit", ISO),
    "compact hour": log("MESS_DATUM;v", "  {t:%Y%m%d%H};  {x}"),
    "date and hour": log("# Source: a, b\n# YYYYMMDD,  HH,  v\n#", "{t:%Y%m%d}, {t.hour}, {x}"),
    "compact cell": log("time,v", "{t:%Y%m%d:%H%M},{x}"),
    "a file's name": log("time,v", "{t:%Y-%m-%d_%H-%M-%S},{x}"),
    "dotted clock": log("Date;Time;v", "{t:%d/%m/%Y;%H.%M.%S};{x}"),
    "AM or PM apart": log("Date,Time,Half,v", "{t:%m/%d/%y,%I:%M,%p},{x}"),
    "interval": log("# Irradiation\n# Period;v", "{t:%Y-%m-%dT%H:%M:%S.0}/PT1H;{x}"),
    "offset in header": log('"Title: a"\n"#","Time, GMT-07:00",v,End', "{n},{t:%D %r},{x},", -7),
    "letters in the header": log("Time (PDT),v", ISO, -7),
    "zone below the header": log("time,v\nUTC+2,degree_C", ISO, 2),
    "zone in a column": log("#\ndatetime\ttz_cd\tv\n20d\t6s\t14n", "{t:%F %R}\tEDT\t{x}", -4),
    "zone in the preamble": log("Time zone: Asia/Tokyo\n\ntime,v", ISO, 9),
    "zone in a table above": log("Site,Height,Time Zone\nx,10,-7\ntime,v,", ISO + ",", -7),
    "TMY3": log('723170,"A, B",NC,-5.0,36.100,-79.950,273\nDate,Time,v', "{t:%D,%R},{x}", -5),
    "EPW": log("LOCATION,Oslo,-,NOR,IWEC,014880,59.90,10.62,1.0,17.0\ntime,v", ISO, 1),
    "UTC beside local time": log("local time,time (UTC),v", "{t:%F %R:05}," + ISO),
    "data in the preamble": log("From,To,Height\n2020-01-01,2021-01-01,3\n\ntime,v", ISO),
    "numbers in the preamble": log("Samples,8,\nUnit,V,\nX0,0,\ntime,v,Comment", ISO),
    "zip": archive({"a/": b"", "a/log.csv": PLAIN.encode(), "README": b"Hello"}),
    "zipped workbook": archive({"a.xlsx": xlsx(data=[["time", "v"], *map(list, READINGS)])}),
    "gzip": gzip.compress(PLAIN.encode()),
    "Parquet": as_parquet(
        at=[at.astimezone(ZoneInfo("Asia/Tokyo")) for at in MOMENTS], v=VALUES, tags=[[1]] * 20
    ),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_same_readings(read, kind):
    assert read(KINDS[kind]) == {"v": READINGS}


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("", "{t:%Y %m %d %H} {x}"),
        ("", "{t:%y %m %d %H} {x}"),
        ("# flag = -1", "[{t:%F %T}] {x} 1.5"),
        ("", "{t.year},{j},{hm},{x}"),
        ("", "{t.year} {j} {t.month} {t.day} {t.hour} {x}"),
        ("", "{t:%Y%m%d %H%M} {x}"),
        ("", "{t:%D %T} {x}C, 25.46C"),
        ("WRITTEN BY : Tool\n[Channel 1]\n Name =LEVEL\n[Data]\n20", "{t:%Y/%m/%d %T}.0  {x}  1.5"),
        ("#B\tCreated:\t14-03-2026\n##\tSeries\t0\tTemp", "{n}\t{t:%d-%m-%Y %T}\t{x}"),
    ],
)
def test_without_a_header_the_columns_are_numbered(read, heading, row):
    name, readings = next(iter(read(log(heading, row)).items()))
    assert re.fullmatch(r"column\d", name)
    assert readings == READINGS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a;b\n1.5;---\n2.5;MM\n3.5;4\n", {"a": [1.5, 2.5, 3.5], "b": [None, None, 4]}),
        ("# Missing values: -999\nv\n1.5\n-999.0\n", {"v": [1.5, None]}),
        ("Ready\nT:21.5,rh:40\nT:22.5,rh:41\n", {"T": [21.5, 22.5], "rh": [40, 41]}),
        ("VarName;VarValue;Validity\na;1,5;1\n$RT_OFF$;0;2\n", {"a": [1.5]}),
        ("X_Value\tIn\n0.0\t7\n0.5\t3\n", {"In": [(0, 7), (0.5, 3)]}),
        ("Date (MM/DD/YYYY),v\n01/02/1970,7\n", {"v": [(86_400, 7)]}),
        ("t,v\n01/02/70 22:30,1\n01/03/70 00:00,2\n01/03/70 01:30,3\n",
         {"v": [(167_400, 1), (172_800, 2), (178_200, 3)]}),
        ("adc,n\n2001,3\n1999,9\n2003,4\n", {"adc": [2001, 1999, 2003], "n": [3, 9, 4]}),
        ("2001 3\n1999 9\n2003 4\n", {"column1": [2001, 1999, 2003], "column2": [3, 9, 4]}),
    ],
)  # fmt: skip
def test_small_files(read, content, expected):
    assert read(content) == expected


def test_numbered_stations_that_follow_each_other_are_told_apart(read):
    rows = (f"{station},{1_700_000_000 + n},{n % 7}.5\n" for station in (7, 9) for n in range(1100))
    assert list(read("STN,time,v\n" + "".join(rows))) == ["7", "9"]


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        (log("Time (CST),v", ISO), "'CST'.*`timezone`", {"timezone": "UTC"}),
        (log("Time (CET),v", ISO), "'CET'.*`timezone`", {"timezone": "UTC"}),
        (log("Started 09:00 PDT\ntime,v", ISO), "Line 1.*`timezone`", {"timezone": "UTC"}),
        (log("time,tz,v", "{t:%F %R},IST,{x}"), "Line 2.*`timezone`", {"timezone": "UTC"}),
        (log("Date,Time,v", "{t:%F,%T} dop.,{x}"), "'Time' seems",
         {"time": "Date,Time", "date_format": "%Y-%m-%d %H:%M:%S dop."}),
        (log("date,v", "{t:%y%m%d%H},{x}"), "`date_format`", {"date_format": "%y%m%d%H"}),
        (log("Month,Day,Hour,A,v", "{t:%m,%d,%H,%Y},{x}"), "`time`", {"time": "A,Month,Day,Hour"}),
        (log("время,v", ISO).encode("cp1251"), "`encoding`", {"encoding": "cp1251"}),
        (log("time,v\nZeit,m", ISO), "`header=1` or `header=2`", {"header": 1}),
        (log("a,b,c,d,v", "{t:%d,%m,%Y,%H},{x}"), "`time`", {"time": "3,2,1,4"}),
        (archive({"a.csv": b"1", "b.csv": PLAIN.encode()}), "'b.csv'.*`sheet`", {"sheet": "b.csv"}),
    ],
    ids=lambda given: str(given)[:20],
)  # fmt: skip
def test_a_refusal_names_the_option_that_settles_it(read, content, cause, remedy):
    with pytest.raises(Problem, match=cause):
        read(content)
    assert read(content, **remedy) == {"v": READINGS}


@pytest.mark.parametrize("row", ["{t:%T}.290 -> {x},45.5", "{t:%T}.290 -> T: {x}°C  RH: 45.5%"])
def test_times_of_day_alone_are_not_passed_over(read, row):
    with pytest.raises(Problem, match=r"without a date.*`time=none`"):
        read(log("", row))
    assert list(read(log("", row), time="none").values()) == [VALUES, [45.5] * 20]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'<?xml version="1.0"?>\n<Workbook/>', "an XML document"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (b'{"name": "a", "series": [{"value": 3.1}]}', "one JSON document"),
        (KINDS["Parquet"][:-20], "Parquet, but it is cut short"),
        (archive({"a.zip": KINDS["zip"]}), "archive within an archive"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_another_format_is_named(read, content, cause):
    with pytest.raises(Problem, match=cause):
        read(content)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux caps the memory.")
def test_a_packed_file_that_stands_for_a_huge_one_is_refused(read, monkeypatch):
    one_text = pa.DictionaryArray.from_arrays(np.zeros(2**16, np.int32), ["a" * 10**6])
    with pytest.raises(Problem, match="memory"):
        read(as_parquet(v=one_text))
    monkeypatch.setattr(limits, "UNPACKED_MIB", limits.Allowance(1, 0, 1))
    for content in archive({"a": b"1\n" * 2**20}), as_parquet(v=np.ones(2**20)):
        with pytest.raises(Problem, match="unpack to at most"):
            read(content)


def test_a_dry_run_shows_the_first_rows_and_stores_nothing(server, name, tmp_path, capsys):
    (path := tmp_path / "log").write_text(PLAIN.replace(",1.25\n", ",NA\n"))
    with Client(server.url) as client:
        written = client.upload(path, prefix=name, dry_run=True)
    assert written.preview[:2] == [
        {"line": 2, "time": READINGS[0][0], "readings": {f"{name}v": 0.25}},
        {"line": 3, "time": READINGS[1][0], "readings": {f"{name}v": None}},
    ]
    assert (written.accepted, written.table["rows"], len(written.preview)) == (0, 20, 10)
    assert main(["send", str(path), "--dry-run", "--json", "--prefix", name]) == 0
    assert json.loads(capsys.readouterr().out)["preview"] == written.preview
    assert main(["send", str(path), "--dry-run", "--stream", name, "--url", server.url]) == 0
    assert re.search(rf"2026-03-14 09:00:00 +{name} +missing", capsys.readouterr().out)
    assert server.http.get(f"/v1/streams?prefix={name}").json()["streams"] == []


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/v1/observations?prefix=a", b"time,temperature\n", "no rows of data"),
        ("/v1/observations", b"%PDF-1.7", "a PDF document"),
        ("/v1/fits", b"", "The body is empty"),
        ("/v1/fits?value=b", b"a,b\n1,on\n2,off\n", "'on' is not a number.*'b'"),
        ("/v1/fits", wav.encode(np.eye(2), 8000)[:30], "cut short"),
        ("/v1/fits?value=3", wav.encode(np.eye(2), 8000), "no channel '3', only 1 to 2"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_refusal_over_http_names_its_cause(http, path, body, cause):
    assert re.search(cause, http.post(path, content=body).json()["detail"])


def test_a_fit_takes_one_channel_of_a_wav(http):
    channels = np.random.default_rng(0).normal([-9, 9], size=(200, 2))
    body, headers = wav.encode(channels, 8000), {"content-type": "audio/wav"}
    job = http.post("/v1/fits?wait=170&method=kernel&value=2", content=body, headers=headers).json()
    assert job["result"]["mean"] > 20_000
