"""Bodies of writes. Reading them in bulk must agree with reading cell by cell."""

import math

import numpy as np

from densio_service.formats import cells, float64, json, line_protocol
from densio_service.readings import is_printable
from tests.fuzz.target import target

MINUTES = [f"2024-02-29T23:{minute}:59.25Z" for minute in range(50, 60)]


def check_batch(batch, values, times, precision):
    found = [batch.labels.get(at, value) for at, value in enumerate(batch.values.tolist())]
    for mine, cell in zip(found, values, strict=True):
        plain = cells.read_value(cell)
        assert mine == plain or (math.isnan(mine) and math.isnan(plain))
    if times is not None:
        np.testing.assert_array_equal(batch.times, [cells.read_time(t, precision) for t in times])


@target(
    '{"value": 21.5, "time": "2026-01-01T00:00:00+01:00"}',
    '{"values": [1, -0, 2.5e-3, 18446744073709551617], "times": [1767225600000, 2, 3.5, null]}',
    '{"values": [null, "on", " 21.5", "NA", "\\u00e9\\ud83d\\ude00"], "times": null}',
    '{"values": [true, NaN, 1e999]}',
    str(dict.fromkeys(map(str, range(2 * json.MOST_FAULTS)), 0)).replace("'", '"'),
    f'{{"values": {list(range(10))}, "times": {MINUTES}}}'.replace("'", '"'),
    quick_runs=5000,
)
def json_readings(data):
    body = json.parse(json.READINGS, data)
    batch = json.to_one_batch(body, "ms")
    if "values" in body:
        check_batch(batch, body["values"], body.get("times"), "ms")
    else:
        check_batch(batch, [body["value"]], None, "ms")


@target(
    '[{"stream": "a/b", "value": 1, "time": "2026-01-01"}, {"stream": "c", "value": false}]',
    quick_runs=5000,
)
def json_rows(data):
    rows = json.to_rows(json.parse(json.ROWS, data), "ns")
    assert len(rows.streams) == len(rows.values) == len(rows.times)


@target(
    "|".join(MINUTES),
    "|".join(["0001-01-01 00:00"] * 9),
    "1999-12-31 23:59:59|2016-12-31 23:59:60|9999-12-31 23:59:60|2016-12-31T23:59:59Z",
    "1e3| -inf|1_2|n/a|20260131T120000-23:59|2026-W05-6|9999-12-31t23:59:59.9999999z|１２",
    quick_runs=5000,
)
def cells_and_times(data):
    column = data.decode(errors="ignore").split("|")
    check_batch(cells.to_batch(column, column, "us"), column, column, "us")


@target(
    'cpu,host=a\\ b,dc=x load=1.5e3,n=-3i,up=t,note="a \\"b\\"\nc" 1767225600000000000\r\n',
    "# comment\n\n m\\,x f\\==1u\nm,t=" + "x" * 200 + " a/b=.5 -1\nbroken\n",
    quick_runs=5000,
)
def influx(data):
    lines = line_protocol.parse(data, "bucket", "ns")
    streams, values, times = lines.rows
    assert len(streams) == len(values) == len(times) == lines.ends[-1]
    assert all(map(is_printable, streams))
    assert not any(map(math.isinf, times))
    assert all(value.encode() for value in values if isinstance(value, str))
    for record in [*lines.faults, *map(lines.record_of, range(len(streams)))][:20]:
        assert 1 <= lines.locate(record)[0] <= data.count(b"\n") + 1


@target(
    np.array([1767225600e3, 1.5, 1767225601e3, np.nan]).tobytes(),
    bytes.fromhex("010000000000f07f") * 2,  # signalling NaNs
    quick_runs=3000,
)
def raw_float64(data):
    assert len(float64.read_batch(data, False, "s").values) == len(data) / 8
    batch = float64.read_batch(data, True, "ms")
    assert len(batch.values / 2) == len(batch.times / 2) == len(data) / 16
