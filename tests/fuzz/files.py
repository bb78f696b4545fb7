"""Uploads: tables of every kind, WAV and .npy."""

import io
import json
import tempfile
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import parse_qsl

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pydantic import ValidationError

from densio_service.errors import Problem
from densio_service.formats import signals
from densio_service.formats.tables import TableOptions, read_table, recognition
from densio_service.readings import UNREADABLE_TIME
from tests.fuzz.target import target
from tests.workbooks import (
    CONTENTS,
    LINKS,
    PARTS,
    SHEET,
    STYLES,
    TEXTS,
    archive,
    ods,
    shared_texts,
    sheet,
    workbook,
    xls,
    xlsb,
)


@contextmanager
def on_disk(data):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "upload")
        path.write_bytes(data)
        yield path


def check_table(content, options):
    recognition.is_table("", content)
    with on_disk(content) as path, read_table(path, options) as table:
        json.dumps(table.report(), allow_nan=False, ensure_ascii=False).encode()
        parts = [part for chunk in table.chunks() for part in chunk]
        assert sum(len(part.lines) for part in parts) == sum(table.lengths)
        for part in parts:
            "".join(part.batch.labels.values()).encode()
            if (times := part.batch.times) is not None:
                assert np.all(np.isfinite(times) | (times == UNREADABLE_TIME))
        with suppress(Problem):  # It takes only numbers, all read at the same times.
            assert table.signals().values.shape[1] == len(table.channels)


def rows(pattern, count=12):
    return "".join(pattern.format(n=n, day=n + 10, name="ab"[n % 2]) + "\n" for n in range(count))


@target(
    "\ntime,temp,mode\n" + rows("2024-03-{day} 09:00:00,{n}.5,{name}"),
    "timezone=Europe/Paris\nTitle\n\nDatum;Zeit;Wert\n" + rows("{day}.10.2024;02:30;1.00{n},5"),
    "missing=-9\nts\tsensor\tvalue\n" + rows("17000000{day}\t{name}\t{n} °C") + "Total\t\t3\n",
    "\n# t x y\n" + rows('0.{n}  -{n}e-3  "a b"'),
    '\n"when","v"\r\n' + rows('"Mar {day}, 2024 1:05 PM +01:00","1,234.{n}"\r'),
    "\n" + rows('{{"time": "2024-03-{day}T00:00Z", "a": {{"b": {n}}}, "c": [1], "d": true}}'),
    "date_format=%25y%25m%25d&header=1&time=1&decimal=,\nd|v\n" + rows("2403{day}|({n},5)"),
    "timezone=America/New_York\ndate,v\n" + rows("453{day}.0416667,{n}"),
    "name=k&only=a&dayfirst=false&delimiter=comma\nt,k,v,w\n" + rows("1/{day}/24,{name},{n},ERR"),
    b"\n" + ("value\n" + rows("{n},25")).encode("utf-16"),
    "\n#YY MM DD hh mm v\n#yr mo dy hr mn m\n" + rows("2024 03 {day} 0{n} 30 {n}.5", 9),
    "\nTime zone: -7\nMissing: -99\n" + rows("101,2024,{day},{n}30,-99"),
    "\ndate,HH,tz,v\n" + rows("202403{day},{n},EDT,---"),
    "time=none\n" + rows("08:00:{day} -> t: {n}.5C, rh={day}"),
    quick_runs=500,
)
def table(data):
    """The first line is a query string of options."""
    query, _, content = data.partition(b"\n")
    try:
        options = TableOptions(**dict(parse_qsl(query.decode(errors="replace"))))
    except ValidationError:
        options = TableOptions()
    check_table(content, options)


# Each workbook takes a process, so these get few quick runs.
@target(PARTS[SHEET].replace(b"<v>1<", b"<f>A1</f><v>0<"), quick_runs=12)
def xlsx_sheet(data):
    check_table(workbook({SHEET: data}), TableOptions())


WITH_TEXTS = (
    PARTS
    | shared_texts(b"<si><t>level</t></si><si><r><t>1</t></r><r><t>.5</t></r></si>")
    | sheet(*(b'<row><c t="s"><v>%d</v></c></row>' % index for index in (0, 1, 1)))
)
OTHER_PARTS = TEXTS, STYLES, CONTENTS, LINKS


@target(b"\n\n".join(WITH_TEXTS[name] for name in OTHER_PARTS), quick_runs=12)
def xlsx_other_parts(data):
    """Blank lines part them."""
    changes = dict(zip(OTHER_PARTS, data.split(b"\n\n"), strict=False))
    check_table(workbook(WITH_TEXTS | changes), TableOptions())


LEVELS = [["time", "level"], [datetime(2024, 3, 1, 9), 1.5]]


@target(workbook({}), xls(LEVELS), xlsb(LEVELS), ods(LEVELS), quick_runs=12)
def any_workbook(data):
    check_table(data, TableOptions())


def packed():
    days = [datetime(2024, 3, day) for day in range(1, 6)]
    columns = {"time": days, "v": [1.5, None, 2, 3, 4], "mode": [*"ababa"], "a": [{"b": 1}] * 5}
    parquet.write_table(pa.table(columns), file := io.BytesIO(), compression=None)
    return file.getvalue(), archive({"a.csv": b"v\n1\n"})


@target(*packed(), quick_runs=6)
def parquet_or_zip(data):
    check_table(data, TableOptions())


def written(form):
    return b"".join(signals.write(signals.Signals(np.eye(4, 2), 8000), form, "channel"))


@target(written("wav"), written("npy"), quick_runs=1500)
def wav_or_npy(data):
    with on_disk(data) as path:
        if (found := signals.read_file(path)) is None:
            raise Problem(415, "It is neither.")
        assert found.values.dtype.kind in "biuf"
        assert len(found.values.tobytes()) <= 2 * len(data)  # 24 bits are widened to 32.
        if found.rate is not None:
            with suppress(Problem):  # The sources of a separation are served at the same rate.
                b"".join(signals.write(signals.Signals(np.eye(2), found.rate), "wav", "source"))
