"""Requests made up from the OpenAPI document, valid and not, get the replies that it declares.

For a longer search: FUZZ_EXAMPLES=500 FUZZ_SEED=1 pytest tests/service/test_schema.py
"""

import json
import os

import numpy as np
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from densio_service import Client
from tests.machines import machine
from tests.replicas import Replicas
from tests.server import Server

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 6))
SEED = int(os.environ.get("FUZZ_SEED", 0))
SECONDS_TO_ANSWER = 120  # The first fit may have to be compiled.
CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]

RNG = np.random.default_rng(SEED)
NOISE = RNG.normal(size=1000)
STREAMS = {
    "numbers": [*NOISE, 50, *NOISE[:200] + 9],
    "twin": [*RNG.laplace(size=1201)],
    "counts": RNG.poisson(3, 300),
    "labels": ["on", "off", None] * 20,
    "constant": [7] * 50,
    "huge": NOISE * 1e307,
    "tiny": NOISE * 1e-310,
    "empty": [None],
}
TIMED = ["timed", "timed too"]
ASSETS = {"numbers": ["numbers", "twin"], "huge": [*STREAMS], "timed": ["numbers", *TIMED]}
TABLES = [
    "time,a\n" + "".join(f"{1.7e9 + n},{NOISE[n]}\n" for n in range(50)),
    "time,a,b\n" + "".join(f"{1.7e9 + n},{NOISE[n]},{NOISE[-n] ** 3}\n" for n in range(50)),
]
MOSTLY = st.sampled_from([True, True, True, False])


@pytest.fixture(scope="module", params=["embedded", "cluster"])
def fuzzed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzzed")
    if request.param == "embedded":
        with Server(folder / "data", max_queued_jobs=10_000) as server:
            yield server
    else:
        nats = request.getfixturevalue("shared_nats")
        with Replicas(nats, folder, max_queued_jobs=10_000) as replicas:
            yield replicas.start("0/2", "1/2")[0]
    for log in folder.glob("*.log"):
        assert "Traceback" not in log.read_text()  # A job that crashes leaves one too.


@pytest.fixture(scope="module")
def real(fuzzed):
    """What exists, by the parameter that names it. Made-up names alone would stop at 404."""
    with Client(fuzzed.url) as client:
        client.write_many(STREAMS)
        client.declare("bins", edges=[-1, 0, 1])
        client.write("bins", NOISE)
        client.declare("twin", limits=[None, 1])
        for name, values in zip(TIMED, machine(1000, len(TIMED)).T, strict=True):
            client.write(name, values, times=1.7e9 + 600 * np.arange(len(values)))
        for asset, members in ASSETS.items():
            client.declare_asset(asset, members)
        window = client.add_maintenance("none/", end="1h")
        jobs = [client.start_fit(stream=name) for name in ("numbers", "counts", "constant", "tiny")]
        jobs += [
            client.start_fit(NOISE, "transition"),
            client.start_fit(RNG.laplace(size=(200, 2))),
            client.start_separation(RNG.laplace(size=(500, 2))),
        ]
        for job in jobs:
            client.wait(job.id)
    return {
        "name": [*STREAMS, "bins", *TIMED],
        "id": [window.id],
        "job_id": [job.id for job in jobs],
    }


def refuse(constant):
    raise AssertionError(f"The reply holds {constant}.")


def sound_bodies(path, export):
    """With their media types. Made-up bodies alone would seldom get past the parsers."""
    names = st.sampled_from([*STREAMS, *TIMED])
    several = st.fixed_dictionaries({"streams": st.lists(names, min_size=2, max_size=3)})
    rows = st.lists(st.lists(st.floats(), min_size=2, max_size=2), min_size=1)
    changes = st.dictionaries(st.sampled_from([*export]), st.integers() | st.none(), max_size=1)
    table = st.tuples(st.just("text/csv"), st.sampled_from(TABLES))
    lines = st.just(("text/plain", "m,a=b v=1.5 1700000000"))
    as_json = {
        "import": changes.map(lambda changed: export | changed),
        "observations": st.fixed_dictionaries({"values": st.lists(st.floats() | st.text())}),
        "maintenance": st.just({"prefix": "none/", "to": "2h"}),
        "fits": st.fixed_dictionaries({"stream": names}) | several,
        "separations": several,
        "density": st.fixed_dictionaries({"values": rows}),
        "transform": st.fixed_dictionaries({"values": rows}),
    }
    if (last := path.rpartition("/")[2]) in as_json:
        return st.tuples(st.just("application/json"), as_json[last].map(json.dumps)) | table
    return lines if last in ("write", "write_lp") else table


def make_plausible(case, draw, real, exports):
    """Swap some of a made-up request for what the server will take, to reach deeper into it."""
    for part in case.path_parameters.keys() & real.keys():
        if draw(MOSTLY):
            needs_separation = case.path.endswith(("/sources", "/transform"))
            choices = real[part][-1:] if needs_separation else real[part]
            choices = [*ASSETS] if case.path.startswith("/v1/assets") else choices
            case.path_parameters[part] = draw(st.sampled_from(choices))
    if case.method.upper() == "POST" and case.media_type and draw(st.booleans()):
        export = exports[case.path.startswith("/v1/assets")]
        case.media_type, text = draw(sound_bodies(case.path, export))
        case.body = text.encode()
    if case.operation.label == "PUT /v1/assets/{name}" and draw(MOSTLY):
        case.body = {"streams": draw(st.lists(st.sampled_from([*STREAMS]), min_size=2))}
    if case.query and draw(MOSTLY):  # One bad option would hide all the others.
        kept = {"db", "bucket", *draw(st.lists(st.sampled_from(sorted(case.query)), max_size=1))}
        case.query = {name: given for name, given in case.query.items() if name in kept}
    if case.path.endswith("/expected") and draw(MOSTLY):
        case.query = {**(case.query or {}), "stream": "numbers"}
    for end in {"from", "to", "at", "until"} & {*(case.query or ())}:
        if draw(MOSTLY):
            case.query[end] = draw(st.sampled_from(["-7d", "now", "1h", "1970-01-01", "1.7e9"]))
    for name, option in (case.query or {}).items():
        if isinstance(option, list):  # or the URL would be too long to be read
            case.query[name] = option[:1000]


def destructiveness(operation):
    return (
        operation.method == "delete",
        operation.path.endswith("/reset"),
        operation.method != "get",
    )


def test_replies_are_as_declared(fuzzed, real, subtests):
    schema = schemathesis.openapi.from_url(f"{fuzzed.url}/openapi.json")
    operations = sorted((found.ok() for found in schema.get_all_operations()), key=destructiveness)
    exports = [fuzzed.http.get(f"/v1/{p}/export").json() for p in ("streams/bins", "assets/timed")]
    served = set()
    for operation in operations:
        valid, invalid = (operation.as_strategy(generation_mode=mode) for mode in GenerationMode)

        @seed(SEED)
        @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=HealthCheck)
        @given(valid | invalid, st.data())
        def ask(case, data):
            make_plausible(case, data.draw, real, exports)
            reply = case.call_and_validate(checks=CHECKS, timeout=SECONDS_TO_ANSWER)
            if reply.content and "json" in reply.headers["content-type"][0]:
                json.loads(reply.content, parse_constant=refuse)
            if reply.status_code < 300:
                served.add(case.operation.label)

        with subtests.test(operation.label):
            ask()
    assert len(served) > 0.8 * len(operations), {o.label for o in operations} - served
