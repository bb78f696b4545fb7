"""Declaring, listing, polling, resetting, exporting and importing."""

import base64

import numpy as np
import pytest


def post(http, stream, values, **request):
    return http.post(f"{stream}/observations", json={"values": values}, **request).json()


def test_a_contradicting_declaration_never_resets_the_stream(http, stream):
    assert http.put(stream, json={"model": "markov", "states": [2, 1]}).status_code == 201
    post(http, stream, [1, 2])
    assert http.put(stream, json={"states": [1.0, 2.0]}).status_code == 200
    for other in {"states": [1, 2, 3]}, {"edges": [1]}, {"model": "adaptive"}:
        assert http.put(stream, json=other).status_code == 409
    assert http.put(stream, json={"keep": 5000}).json()["count"] == 2


def test_an_undeclared_stream_with_readings_keeps_its_model(http, stream):
    post(http, stream, [1.5])
    assert http.put(stream, json={"edges": [1]}).status_code == 409
    assert http.put(stream, json={"model": "adaptive"}).json()["count"] == 1


@pytest.mark.parametrize(
    ("declaration", "cause"),
    [
        ({"model": "oracle"}, "model"),
        ({"states": [1], "edges": [1]}, "not both"),
        ({"states": list(range(257))}, "256"),
        ({"states": ["on", "unknown"]}, "missing"),
        ({"states": [10**400]}, "cannot be a reading"),
        ({"edges": [2, 1]}, "rise"),
        ({"model": "adaptive", "half_life": 5}, "half_life"),
        ({"keep": 0}, "keep"),
        ({"stats": [1]}, "stats"),
    ],
)
def test_a_bad_declaration_is_named(http, stream, declaration, cause):
    response = http.put(stream, json=declaration)
    assert response.status_code == 422
    assert cause in response.json()["detail"]


def test_a_frozen_stream_scores_without_learning(http, stream):
    post(http, stream, np.random.default_rng(0).normal(size=300).tolist())
    assert http.put(stream, json={"frozen": True}).json()["frozen"]
    reply = post(http, stream, [50], params={"scores": True})
    assert (reply["accepted"], reply["count"]) == (1, 300)
    assert reply["tail"][0] < 0.001
    http.put(stream, json={"frozen": False})
    assert post(http, stream, [0])["count"] == 301


def test_the_query_chooses_where_a_distribution_is_evaluated(http, stream):
    http.put(stream, json={"edges": [0, 4]})
    assert http.get(f"{stream}/pdf").status_code == 409
    post(http, stream, [1])
    distribution = http.get(f"{stream}/pdf?x=3,1&x=9&q=0.25").json()
    assert (distribution["pdf"], distribution["cdf"]) == ([0.25, 0.25, 0], [0.75, 0.25, 1])
    assert (distribution["quantiles"], distribution["count"], distribution["warming_up"]) == (
        {"0.25": 1},
        1,
        True,
    )
    assert len(http.get(f"{stream}/forecast?points=7").json()["x"]) == 7
    for query in "x=nan", "x=a", "q=1.5", "points=10001", "steps=0", "step=2":
        assert http.get(f"{stream}/forecast?{query}").status_code == 422


def test_extreme_readings_give_finite_json(http, stream):
    post(http, stream, [*np.random.default_rng(0).normal(size=100), 1e308, -1e308, 5e-324])
    for view in "pdf", "forecast", "forecast?steps=50", "states", "transitions":
        response = http.get(f"{stream}/{view}")
        assert response.status_code == 200
        assert "null" not in response.text


def test_the_list_is_filtered_sorted_and_paged(http, name):
    rows = [{"stream": f"{name} Pump{n}", "value": 1} for n in range(5) for _ in range(1 + n % 3)]
    http.post("/v1/observations", json=rows)

    def listed(query):
        found, path = "", f"/v1/streams?prefix={name}&limit=2&{query}"
        while path:
            page = http.get(path).json()
            found += "".join(summary["name"][-1] for summary in page["streams"])
            path = page["next"]
        return found

    assert (listed(""), listed("sort=count"), listed("search=pump3")) == ("01234", "21403", "3")
    http.put(f"/v1/streams/{name} Pump3", json={"limits": [None, 2]})
    http.post("/v1/observations", json=[{"stream": f"{name} Pump3", "value": 5}])
    assert (listed("sort=severity"), listed("search=mp4 pump ")) == ("30124", "4")
    page = http.get(f"/v1/streams?prefix={name}&status=limit&tally=true").json()
    assert (page["total"], page["statuses"]) == (1, {"limit": 1, "warming_up": 5})


def test_reset_keeps_the_declaration_and_delete_keeps_nothing(http, stream):
    http.put(stream, json={"states": ["a", "b"]})
    post(http, stream, ["a", "b"])
    summary = http.post(f"{stream}/reset").json()
    assert (summary["count"], summary["declaration"]["states"]) == (0, ["a", "b"])
    assert [http.delete(stream).status_code for _ in range(2)] == [204, 404]
    assert http.get(f"{stream}/pdf").status_code == http.post(f"{stream}/reset").status_code == 404


@pytest.mark.parametrize("values", [np.sin(np.arange(1000) / 7).tolist(), [*"abcab", None] * 20])
def test_an_imported_stream_goes_on_as_the_original(http, stream, values):
    key, copy = {"idempotency-key": "k"}, f"{stream}-copy"
    post(http, stream, values, headers=key)
    export = http.get(f"{stream}/export").content
    assert http.post(f"{copy}/import", content=export).status_code == 201
    assert http.get(f"{copy}/export").content == export
    assert post(http, copy, values, headers=key)["accepted"] == 0
    original, copied = (
        post(http, path, values, params={"scores": True}) for path in (stream, copy)
    )
    assert copied == original
    assert http.post(f"{copy}/import", content=export).status_code == 409
    assert http.post(f"{copy}/import?replace=true", content=export).status_code == 201


def test_a_damaged_or_newer_export_is_refused(http, stream):
    http.put(stream, json={"states": [1, 2]})
    export = http.get(f"{stream}/export").json()
    far = export["arrays"]["last"] | {"data": base64.b64encode(np.int64(99).tobytes()).decode()}
    for change in (
        {"format": 99},
        {"monitor": export["monitor"] | {"version": far}},
        {"monitor": {}},
        {"events": [{"kind": "silent", "index": 10**30, "time": 0, "raised": 0, "live": True}]},
        {"arrays": export["arrays"] | {"version": far}},
        {"arrays": {}},
        {"history": {}},
        {"model": "oracle"},
        {"seals": "AA=="},
        {"arrays": export["arrays"] | {"last": far}},
        {"arrays": export["arrays"] | {"last": far | {"dtype": "|O"}}},
        {"declaration": {"states": [1, 2, 3]}},
    ):
        assert http.post(f"{stream}-copy/import", json=export | change).status_code == 422
    assert http.get(f"{stream}-copy").status_code == 404


def test_openapi_describes_every_route_and_needs_no_other_host(http):
    document = http.get("/openapi.json").json()
    write = document["paths"]["/v1/streams/{name}/observations"]["post"]
    for example in write["requestBody"]["content"]["application/json"]["schema"]["examples"]:
        assert http.post("/v1/streams/example/observations", json=example).status_code == 200
        http.delete("/v1/streams/example")
    references = {
        part.split('"')[0]
        for part in http.get("/openapi.json").text.split("#/components/schemas/")[1:]
    }
    assert references <= document["components"]["schemas"].keys()
    assert "http" not in http.get("/docs").text.replace("http-equiv", "")
    assert http.get("/docs/static/swagger-ui-bundle.js").status_code == 200


@pytest.mark.parametrize("media_type", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_a_declaration_is_json_whatever_its_content_type_says(http, stream, media_type):
    headers = {"content-type": media_type} if media_type else {}
    assert http.put(stream, content=b'{"keep": 7}', headers=headers).json()["keep"] == 7


def test_a_misspelling_or_a_bare_list_gets_a_remedy(http, stream):
    def refusal(body, **query):
        return http.post(f"{stream}/observations", json=body, params=query).json()["detail"]

    assert refusal({"valu": 1}) == "valu: There is no such field or option. Check its spelling."
    assert refusal({"value": 1}, score=True).startswith("score: There is no such")
    assert refusal([1, 2, 3]).startswith("Expected a JSON object")
