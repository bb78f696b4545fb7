import io

import numpy as np
import pytest
from scipy.io import wavfile

from densio_service.runtime.past import About, Past
from densio_service.runtime.samples import aligned, by_time
from tests.nats import until
from tests.service.test_jobs import npy

rng = np.random.default_rng(0)
SOURCES = np.column_stack([rng.laplace(size=1000), rng.uniform(-2, 2, 1000)])
MIXED = SOURCES @ np.array([[1.0, 0.6], [0.5, 1.0]])
START = "/v1/separations?wait=170"


def wav(samples, rate=8000):
    file = io.BytesIO()
    wavfile.write(file, rate, samples)
    return file.getvalue()


def path_of(response):
    assert response.status_code == 200, response.text
    return response.headers["location"]


def assert_recovered(found):
    correlations = np.abs(np.corrcoef(found.T, SOURCES.T)[:2, 2:])
    assert correlations.max(axis=0).min() > 0.99


def test_sources_download_in_every_format(http):
    job = path_of(http.post(START, content=wav((MIXED * 3000).astype(np.int16))))
    result = http.get(job).json()["result"]
    assert (result["converged"], result["rows"], len(result["densities"])) == (True, 1000, 2)
    sources = np.load(io.BytesIO(http.get(f"{job}/sources?format=npy").content))
    assert_recovered(sources)
    assert http.get(f"{job}/sources").json() == {"sources": sources.tolist()}
    header, *lines = http.get(f"{job}/sources?format=csv").text.splitlines()
    assert header == "source_0,source_1"
    np.testing.assert_array_equal(np.loadtxt(lines, delimiter=","), sources)
    rate, sound = wavfile.read(io.BytesIO(http.get(f"{job}/sources?format=wav").content))
    assert rate == 8000
    assert_recovered(sound)


def test_a_result_has_the_names_of_its_channels(http):
    table = "left,right,off\n" + "".join(f"{a},{b},0\n" for a, b in MIXED)
    found = http.post(START, content=table, headers={"content-type": "text/csv"}).json()["result"]
    assert found["channels"] == ["left", "right", "off"]
    assert "Left out channel 'off': constant." in found["notes"]
    given = http.post(START, json={"values": MIXED.tolist(), "column_names": ["a", "b"]})
    assert http.get(f"{path_of(given)}/model").json()["content"]["channels"] == ["a", "b"]


def test_a_separation_applies_to_new_rows_and_back(http):
    rows = [*MIXED.tolist(), [None, 1.0]]
    job = path_of(http.post(START, json={"values": rows}))
    assert http.get(f"{job}/sources?format=csv").text.endswith("\n,\n")
    sources = http.post(f"{job}/transform", content=npy(MIXED[:5])).json()["sources"]
    np.testing.assert_allclose(sources, http.get(f"{job}/sources").json()["sources"][:5])
    rebuilt = http.post(f"{job}/transform?inverse=true", json={"values": sources}).json()
    np.testing.assert_allclose(rebuilt["channels"], MIXED[:5])
    assert http.post(f"{job}/transform", json={"values": [[1, 2, 3]]}).status_code == 422


def test_streams_are_aligned_by_time(http, name):
    times = 1_700_000_000 + np.arange(1000.0)
    for column, (lag, skipped) in enumerate([(0, 0), (0.2, 10)]):
        body = {
            "values": MIXED[skipped:, column].tolist(),
            "times": (times[skipped:] + lag).tolist(),
        }
        http.post(f"/v1/streams/{name}{column}/observations", json=body)
    job = path_of(http.post(START, json={"streams": [f"{name}0", f"{name}1"]}))
    found = http.get(f"{job}/sources").json()
    assert found["times"] == pytest.approx(times[10:], abs=0.3)
    assert np.abs(np.corrcoef(np.array(found["sources"]).T, SOURCES[10:].T)[:2, 2:]).max() > 0.99


def test_batches_without_times_are_paired_by_position_or_refused(http, name):
    names = [f"{name}0", f"{name}1"]
    for rows in np.split(MIXED, 10):
        for stream, column in zip(names, rows.T, strict=True):
            http.post(f"/v1/streams/{stream}/observations", json={"values": column.tolist()})
    job = path_of(http.post(START, json={"streams": names}))
    assert_recovered(np.array(http.get(f"{job}/sources").json()["sources"]))
    http.post(f"/v1/streams/{name}0/observations", json={"value": 1})
    assert "Send times" in http.post(START, json={"streams": names}).json()["detail"]


def channels_of(http, **body):
    """The rows that a separation was given."""
    job = path_of(http.post(START, json=body))
    sources = http.get(f"{job}/sources").json()["sources"]
    return http.post(f"{job}/transform?inverse=true", json={"values": sources}).json()["channels"]


def test_positions_stay_paired_when_a_span_or_a_trim_cuts_the_streams_unequally(http, name):
    names = [f"{name}0", f"{name}1"]
    http.put(f"/v1/streams/{name}0", json={"keep": 950})
    for rows in np.split(MIXED, 10):
        for stream, column in zip(names, rows.T, strict=True):
            http.post(f"/v1/streams/{stream}/observations", json={"values": column.tolist()})
    np.testing.assert_allclose(channels_of(http, streams=names), MIXED[50:], atol=1e-6)
    # The second stream's batches came just after the first's.
    arrivals = np.unique(http.get(f"/v1/streams/{name}0/observations").json()["times"])
    later = np.unique(http.get(f"/v1/streams/{name}1/observations").json()["times"])
    span = {"from": later[1], "to": arrivals[8]}
    np.testing.assert_allclose(channels_of(http, streams=names, **span), MIXED[200:800], atol=1e-6)


def test_a_timed_span_is_aligned_by_time_whatever_came_after_it(http, name):
    names, times = [f"{name}0", f"{name}1"], [*range(10**9, 10**9 + 1000)]
    for stream, column in zip(names, MIXED.T, strict=True):
        path = f"/v1/streams/{stream}/observations"
        http.post(path, json={"values": column.tolist(), "times": times})
    http.post(path, json={"values": [1, 2, 3]})
    span = {"from": times[100], "to": times[899]}
    np.testing.assert_allclose(channels_of(http, streams=names, **span), MIXED[100:900], atol=1e-6)


def test_a_trim_within_the_readings_of_one_time_shifts_none():
    times, values = np.arange(12.0) // 4, np.arange(12.0)
    whole, trimmed = (About(12, 12, None, is_trimmed, {}) for is_trimmed in (False, True))
    found = by_time([Past(times, values, whole), Past(times[3:], values[3:], trimmed)])
    assert found.values.tolist() == [[x, x] for x in range(4, 12)]


def test_too_many_readings_are_refused_before_they_are_read(http, name, stream):
    pairs = np.column_stack((10**9 + np.arange(140_000.0), np.zeros(140_000)))
    headers = {"content-type": "application/octet-stream"}
    http.post(f"{stream}/observations?timed=true", content=pairs.tobytes(), headers=headers)
    until(lambda: http.get(stream).json()["history"]["bytes"])
    refused = http.post(START, json={"streams": [name] * 256})
    assert refused.status_code == 413
    assert "33,554,432 readings" in refused.json()["detail"]
    short = http.post(START, json={"streams": [name] * 256, "to": 10**9 + 9})
    assert "10 rows of 256 channels" in short.json()["detail"]


def test_alignment_follows_the_slowest_and_keeps_the_order_of_ties():
    fast, slow = np.arange(10.0), np.array([0.1, 3.1, 6.1, 30])
    assert aligned([(fast, fast), (slow, -slow)]).values.tolist() == [
        [0, -0.1],
        [3, -3.1],
        [6, -6.1],
    ]
    tied = [(np.full(3, 5.0), np.arange(3.0)), (np.full(2, 5.0), np.array([7.0, 8]))]
    assert aligned(tied).values.tolist() == [[0, 7], [1, 8]]


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (npy(MIXED.T), 422, "transposed"),
        (npy(MIXED)[:500], 422, ".npy file"),
        (npy(MIXED.astype(complex)), 422, "real numbers"),
        (npy(MIXED.astype(object)), 422, ".npy file"),
        (wav(MIXED[:, 0].astype(np.float32)), 422, "rows of channels"),
        (b"RIFF1234", 422, "WAV file"),
        (b'{"values": [[1, 2], [3]]}', 422, "values.1"),
        (b"\x00\x01", 415, "JSON, a .npy file"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_recording_names_the_cause(http, content, code, cause):
    response = http.post("/v1/separations", content=content)
    assert response.status_code == code
    assert cause in response.json()["detail"]
