"""Questions about the past, over HTTP."""

import csv
import io
import sys
import time

import numpy as np
import pytest

from densio_service.runtime.past import ReadPage
from densio_service.runtime.reader import Span
from tests.runtime import with_runtime

T0 = 1_700_000_000  # 2023-11-14T22:13:20Z


def write(http, stream, values, times=None):
    if times is None:
        times = T0 + np.arange(len(values))
    body = {"values": np.asarray(values, object).tolist(), "times": np.asarray(times).tolist()}
    reply = http.post(f"{stream}/observations", json=body)
    assert reply.status_code == 200, reply.text


def get(http, path, start=None, **options):
    reply = http.get(path, params=options if start is None else options | {"from": start})
    assert reply.status_code == 200, reply.text
    return reply.json()


def pages(http, path):
    while path:
        page = http.get(path).json()
        yield page
        path = page["next"]


def test_the_newest_readings_or_those_of_a_span(http, stream):
    write(http, stream, range(3000))
    path = f"{stream}/observations"
    assert get(http, path)["values"] == [*range(3000 - 1024, 3000)]
    newest = get(http, path, limit=2)
    assert newest == {
        "count": 3000,
        "times": [T0 + 2998, T0 + 2999],
        "values": [2998, 2999],
        "next": None,
    }
    assert get(http, path, T0 + 5, to=T0 + 7)["values"] == [5, 6, 7]
    assert get(http, path, T0 + 5, to=T0 + 5)["values"] == [5]
    assert get(http, path, to=T0 + 1)["values"] == [0, 1]
    assert get(http, path, T0)["values"] == [*range(3000)]
    assert get(http, path, T0, limit=2)["values"] == [0, 1]
    assert get(http, path, "-1h") == {"count": 3000, "times": [], "values": [], "next": None}


def test_pages_have_each_reading_once_though_many_share_a_time(http, name):
    stream = f"/v1/streams/{name}%2F%3F%20%2B"
    times = T0 + np.repeat([0, 0.1, 2, 3], [3, 2500, 1, 496])
    write(http, stream, range(3000), times)
    found = list(pages(http, f"{stream}/observations?from=-99y&to=now&limit=500"))
    assert [len(page["values"]) for page in found] == [500] * 6
    assert [value for page in found for value in page["values"]] == [*range(3000)]
    assert [time for page in found for time in page["times"]] == times.tolist()


@with_runtime
async def test_a_page_goes_on_within_one_time_while_its_chunks_are_written_and_merged(runtime):
    values, found = np.arange(80_000.0), []
    query = ReadPage("s", Span(first=7000), 0)
    for number, part in enumerate(np.split(values, 10)):
        await runtime.write(part, np.full(len(part), T0), key=str(number))
        past, query = await query.answer(runtime.source)
        found += past.decoded().tolist()
        await runtime.archive()
    while query:
        past, query = await query.answer(runtime.source)
        found += past.decoded().tolist()
    assert found == values.tolist()


def test_the_forms_of_a_time(http, stream):
    now = time.time()
    write(http, stream, [1, 2, 3, 4], [T0, now - 7200, now - 60, now + 7200])

    def values(query):
        return http.get(f"{stream}/observations?{query}").json()["values"]

    for spelled in (
        "1700000000",
        "2023-11-14T22:13:20Z",
        "2023-11-14t22:13:20",
        "2023-11-14%2022:13:20",
        "2023-11-14T23:13:20%2B01:00",
        "2023-11-14T23:13:20+01:00",
        "2023-11-14+23:13:20.0+0100",
        "2023-11-14T21:13:20-01:00",
    ):
        assert values(f"from={spelled}&to={spelled}") == [1], spelled
    assert values("from=2023-11-14+22:13&to=2023-11-15") == [1]
    assert values("from=-1.5h&to=now") == [3]
    assert values("from=-1w&to=-90s") == [2]
    assert values("from=-5m&to=6h") == values("from=-5m&to=+6h") == [3, 4]


@pytest.mark.parametrize("route", ["{}/observations", "{}/pdf", "{}/events", "/v1/events"])
def test_bad_spans_are_refused(http, stream, route):
    write(http, stream, [1])
    for query, cause in {
        "from=yesterday": "from: Expected a time",
        "from=": "from: Expected a time",
        "to=nan": "to: Expected a time",
        "to=1e308": "to: Expected a time",
        "to=1700000000000": "not milliseconds",
        "from=-99999999y": "from: Expected a time",
        "from=7d&to=now": "later than `to`",
        "start=-7d": "no such option",
    }.items():
        reply = http.get(f"{route.format(stream)}?{query}")
        assert reply.status_code == 422, query
        assert cause in reply.json()["detail"]


def test_a_chart_has_the_least_mean_and_greatest_of_each_bin(http, stream):
    path = f"{stream}/observations"
    write(http, stream, [1, 2, 6, None, None, 5, 7], T0 + np.array([0, 1, 9, 9.5, 15, 30, 40]))
    assert get(http, path, points=4) == {
        "times": [T0, T0 + 10, T0 + 20, T0 + 30],
        "min": [1, None, None, 5],
        "mean": [3, None, None, 6],
        "max": [6, None, None, 7],
        "counts": [3, 0, 0, 2],
    }
    assert get(http, path, T0 - 20, to=T0 + 20, points=2)["counts"] == [0, 3]
    assert get(http, path, T0 + 1, to=T0 + 1, points=2)["counts"] == [0, 1]
    assert get(http, path, 0, to=10, points=2)["mean"] == [None, None]
    assert get(http, path, "now", points=2)["times"] == []
    for extra in "limit=5", "format=csv":
        assert http.get(f"{path}?points=2&{extra}").status_code == 422


def test_a_chart_of_extreme_values(http, stream):
    most = sys.float_info.max
    write(http, stream, [most, most, most, -most, -most, most / 2, 5e-324, 5e-324, 5e-324])
    chart = get(http, f"{stream}/observations", points=3)
    assert chart["mean"] == [most, pytest.approx(-most / 2), 5e-324]


def test_labels_are_counted_in_a_chart_and_stay_text_in_csv(http, stream):
    labels = ["on", None, "=1+1", 'a,"b"', "@x", "-x", "+x", "ü[null]"]
    write(http, stream, labels)
    chart = get(http, f"{stream}/observations", points=1)
    assert (chart["counts"], chart["min"], chart["mean"]) == ([7], [None], [None])
    assert get(http, f"{stream}/observations", T0)["values"] == labels
    rows = list(csv.reader(io.StringIO(http.get(f"{stream}/observations?format=csv").text)))
    expected = ["value", "on", "", "'=1+1", 'a,"b"', "'@x", "'-x", "'+x", "ü[null]"]
    assert [value for _, value in rows] == expected


def test_labels_that_look_like_formulas_can_be_sent_back(http, stream):
    labels = ["on", "=1+1", "-x", "'-x", "'on", "---"]
    write(http, stream, labels)
    saved = http.get(f"{stream}/observations?format=csv").content
    http.post(f"{stream}-copy/observations", content=saved, headers={"content-type": "text/csv"})
    assert get(http, f"{stream}-copy/observations", T0)["values"] == labels


def test_csv_has_the_whole_span_and_can_be_sent_back(http, stream):
    values = np.random.default_rng(0).normal(size=110_000).tolist()
    values[1:4] = None, -1.7e308, 5e-324
    times = T0 + np.arange(len(values)) // 7 / 10
    write(http, stream, values, times)
    path = f"{stream}/observations?format=csv"
    reply = http.get(path)
    assert reply.headers["content-type"].startswith("text/csv")
    header, *rows = csv.reader(io.StringIO(reply.text))
    assert header == ["time", "value"]
    assert [float(time) for time, _ in rows] == times.tolist()
    assert [float(value) if value else None for _, value in rows] == values
    assert http.get(f"{path}&limit=1").text == f"time,value\n{times[-1]},{values[-1]}\n"
    assert http.get(f"{path}&from=now").text == "time,value\n"
    start = http.get(f"{path}&from=0&limit=50").content
    http.post(f"{stream}-copy/observations", content=start)
    assert get(http, f"{stream}-copy/observations")["values"] == values[:50]
    assert http.get(f"{stream}-none/observations?format=csv").status_code == 404


def atoms_of(view):
    return {atom["value"]: atom["probability"] for atom in view["atoms"]}


def test_the_pdf_of_a_span(http, stream, name):
    rng = np.random.default_rng(0)
    rain = np.where(rng.random(3000) < 0.6, 0, rng.gamma(2, size=3000))
    write(http, stream, [*rain.tolist(), None, *rng.normal(60, size=3000).tolist()])
    now = get(http, f"{stream}/pdf")
    then = get(http, f"{stream}/pdf", to=T0 + 3000, q=0.9)
    assert then.keys() == now.keys()
    assert [then[key] for key in ("type", "stream", "count", "warming_up")] == [
        "pdf",
        name,
        3000,
        False,
    ]
    assert atoms_of(then) == {0: (rain == 0).mean()}
    assert (then["mean"], then["std"]) == pytest.approx((rain.mean(), rain.std()))
    assert then["quantiles"] == {"0.9": pytest.approx(np.quantile(rain, 0.9), rel=0.03)}
    assert np.trapezoid(then["pdf"], then["x"]) == pytest.approx((rain > 0).mean(), abs=0.02)
    assert get(http, f"{stream}/pdf", T0 + 3001, x=60)["cdf"] == [pytest.approx(0.5, abs=0.03)]
    one = get(http, f"{stream}/pdf", T0, to=T0)
    assert (atoms_of(one), one["warming_up"]) == ({rain[0]: 1}, True)
    for empty in "to=5", f"from={T0 + 3000}&to={T0 + 3000}":
        assert http.get(f"{stream}/pdf?{empty}").status_code == 409
    assert get(http, f"{stream}/pdf") == now


def fit_of(http, name, **options):
    return http.post("/v1/fits?wait=170", json={"stream": name, **options}).json()["result"]


def test_a_spans_pdf_and_its_fit_leave_out_the_streams_codes(http, stream, name):
    values = np.random.default_rng(0).normal(20, 1, 500)
    values[50::100] = -127
    write(http, stream, values)
    view = get(http, f"{stream}/pdf", T0 + 400)
    assert (view["count"], view["mean"]) == (99, pytest.approx(20, abs=0.4))
    fit = fit_of(http, name)
    assert (fit["fit"]["count"], fit["std"]) == (495, pytest.approx(1, abs=0.1))


def test_a_spans_pdf_and_its_fit_are_about_time(http, stream, name):
    gaps = np.resize([540, 60], 80)
    write(http, stream, np.resize([0, 400], 80), T0 + gaps.cumsum() - gaps)
    for span in {}, {"from": T0}:
        lit = atoms_of(http.get(f"{stream}/pdf", params=span).json())[400]
        assert lit == pytest.approx(0.1, abs=0.01)
    assert atoms_of(fit_of(http, name))[400] == pytest.approx(0.1, abs=0.01)
    assert atoms_of(fit_of(http, name, method="transition"))[400] == pytest.approx(0.5, abs=0.05)


def test_a_relative_span_moves_with_the_clock(http, stream):
    for count in 1, 2:
        http.post(f"{stream}/observations", json={"value": count})
        assert get(http, f"{stream}/pdf", "-1h", to="now")["count"] == count


def test_the_pdf_of_labels_or_declared_states_is_their_frequencies(http, stream):
    write(http, stream, ["off", "on", None, "on", "on", "idle", "off"])
    view = get(http, f"{stream}/pdf", T0 + 1, to=T0 + 5)
    assert (atoms_of(view), view["count"], view["x"]) == ({"on": 0.75, "idle": 0.25}, 4, [])
    http.put(f"{stream}-gears", json={"states": [1, 2.5, 7, 90]})
    write(http, f"{stream}-gears", [1, 2.5, 7, 90])
    assert atoms_of(get(http, f"{stream}-gears/pdf", 0)) == dict.fromkeys([1, 2.5, 7, 90], 0.25)


def test_labels_that_hold_are_weighed_by_time(http, stream):
    write(http, stream, ["shut", "open"] * 50, T0 + np.cumsum([60, 540] * 50))
    for view in get(http, f"{stream}/pdf", T0), get(http, f"{stream}/pdf"):
        assert atoms_of(view) == pytest.approx({"shut": 0.9, "open": 0.1}, abs=0.01)


def with_outlier(http, stream, newest):
    write(http, stream, np.random.default_rng(0).normal(size=600), newest - np.arange(600, 0, -1))
    write(http, stream, [90], [newest])


def test_the_events_of_a_span(http, stream, name):
    with_outlier(http, stream, now := time.time())
    for path, more in (f"{stream}/events", {}), ("/v1/events", {"stream": name}):
        (event,) = get(http, path, now, to=now, **more)["events"]
        assert (event["kind"], event["value"]) == ("outlier", 90)
        assert get(http, path, to=now - 0.5, **more)["events"] == []
        assert get(http, path, now + 0.5, **more)["events"] == []


def test_the_list_is_filtered_by_status(http, stream, name):
    with_outlier(http, f"{stream}-now", time.time())
    with_outlier(http, f"{stream}-long-ago", T0)
    write(http, f"{stream}-new", [1])
    assert http.put(f"{stream}-ice", json={"frozen": True}).json()["status"] == [
        "warming_up",
        "frozen",
    ]

    def having(status):
        listed = pages(http, f"/v1/streams?prefix={name}&status={status}&limit=1")
        return [s["name"].removeprefix(name) for page in listed for s in page["streams"]]

    assert having("outlier") == ["-now"]
    assert having("normal") == ["-long-ago"]
    assert having("warming_up") == ["-ice", "-new"]
    assert having("frozen") == ["-ice"]
    assert having("shift") == having("stuck") == having("silent") == []
    assert get(http, "/v1/streams", prefix=name, status="warming_up")["total"] == 2
    assert http.get("/v1/streams?status=sad").status_code == 422


def test_deleting_by_prefix_first_says_how_many(http, stream, name):
    prefix = f"{name}/a&b "
    rows = [{"stream": f"{prefix}{n}", "value": 1} for n in range(150)]
    http.post("/v1/observations", json=[*rows[1:], {"stream": f"{name}/a", "value": 1}])
    asked = http.delete("/v1/streams", params={"prefix": prefix}).json()
    assert (asked["prefix"], asked["matched"], asked["deleted"]) == (prefix, 149, 0)
    http.post("/v1/observations", json=rows[:1])
    refused = http.delete(asked["confirm"])
    assert (refused.status_code, refused.json()["matched"]) == (409, 150)
    assert get(http, "/v1/streams", prefix=name)["total"] == 151
    done = http.delete(refused.json()["confirm"]).json()
    assert done == {"prefix": prefix, "matched": 150, "deleted": 150, "confirm": None}
    assert [s["name"] for s in get(http, "/v1/streams", prefix=name)["streams"]] == [f"{name}/a"]
    assert http.delete("/v1/streams").status_code == 422
