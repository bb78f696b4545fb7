"""Writes that are parsed in pieces, or committed in turns, end just as short ones do."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import densio
from densio_service.api.writes import ROWS_AT_ONCE
from densio_service.core.commands import encode
from densio_service.core.stream import LARGE_BATCH
from densio_service.errors import Problem
from densio_service.formats import json as short_json
from densio_service.formats import long_json

cells = st.sampled_from([1, 2.5, None, float("nan"), True, "on", "a,b", "]", '"},{', "1e3"])
lists = st.lists(cells, max_size=6)
batches = st.dictionaries(st.sampled_from(["values", "times", "value"]), lists)
rows = st.lists(st.fixed_dictionaries({"stream": st.sampled_from(["a", "},"]), "value": cells}))
typos = st.lists(st.tuples(st.integers(0, 999), st.sampled_from([*',[]{}" \f', ""])), max_size=1)


def outcome(read, text):
    try:
        return encode(read(text, "s"))
    except Problem as problem:
        return problem.detail


@settings(max_examples=500)
@given(batches | rows, typos, st.integers(0, 20))
@example({"values": [1, 2]}, [(15, "")], 0)
def test_pieces_are_read_just_as_the_whole(body, typos, piece_bytes):
    text = json.dumps(body)
    for place, character in typos:
        text = text[: place % len(text)] + character + text[place % len(text) + 1 :]
    name = "read_rows" if isinstance(body, list) else "read_batch"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_json, "BYTES_A_PIECE", piece_bytes)
        in_pieces = outcome(getattr(long_json, name), text.encode())
    assert in_pieces == outcome(getattr(short_json, name), text.encode())


@pytest.mark.parametrize("indent", [None, 1])
def test_a_usual_body_is_never_parsed_whole(indent, monkeypatch):
    lengths, parse = [], short_json.parse
    monkeypatch.setattr(short_json, "parse", lambda *a: lengths.append(len(a[1])) or parse(*a))
    batch = {"times": ["2026-01-01T00:00:00Z"] * 20_000, "values": [1.5, float("nan")] * 10_000}
    long_json.read_batch(json.dumps(batch, indent=indent).encode(), "s")
    many = [{"stream": "a", "value": 1}] * 20_000
    long_json.read_rows(json.dumps(many, indent=indent).encode(), "s")
    assert max(lengths) < 1.01 * long_json.BYTES_A_PIECE


@given(st.lists(st.sampled_from([0, -7, 2**53 + 1, 2**63, -(10**30), 10**400, 0.5, None, "a"])))
def test_integers_of_any_size_are_read_alike_in_short_and_long_bodies(cells):
    text = json.dumps({"values": cells[:3], "times": cells[::-1][:3]}).encode()
    whole = short_json.READINGS.validate_json(text)
    padded = short_json.read_batch(text.ljust(short_json.SHORT + 1), "ms")
    assert encode(padded) == encode(short_json.to_one_batch(whole, "ms"))


def test_a_large_batch_gets_all_its_scores(http, stream):
    values = np.random.default_rng(0).normal(size=3 * LARGE_BATCH)
    reply = http.post(f"{stream}/observations?scores=true", json={"values": values.tolist()})
    np.testing.assert_equal(np.array(reply.json()["tail"], float), densio.Adaptive().update(values))


def test_rows_in_turns_are_scored_in_order_and_safe_to_resend(http, name):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random(ROWS_AT_ONCE) < 0.5, 0, rng.integers(1, 20, ROWS_AT_ONCE))
    values = rng.normal(size=ROWS_AT_ONCE)
    body = [{"stream": f"{name}{n}", "value": x} for n, x in zip(numbers, values, strict=True)]
    body += [{"stream": "..", "value": 1}, {"stream": f"{name}alone", "value": 1}]

    def post(body):
        return http.post(
            "/v1/observations?scores=true", json=body, headers={"idempotency-key": "k"}
        )

    reply = post(body).json()
    assert (reply["accepted"], reply["rejections"][0]["index"]) == (ROWS_AT_ONCE + 1, ROWS_AT_ONCE)
    tails = np.array(reply["tail"][:ROWS_AT_ONCE], float)
    for n in 0, 19:
        np.testing.assert_equal(tails[numbers == n], densio.Adaptive().update(values[numbers == n]))
    assert post(body).json()["duplicate"] == ROWS_AT_ONCE + 1
    assert post([{"stream": f"{name}new", "value": 1}, *body]).status_code == 422


def test_no_message_overtakes_rows_in_turns(server, http, name):
    with server.socket("/v1/ws") as socket:
        many = [{"stream": name, "value": 0}] * (ROWS_AT_ONCE + 1)
        for message in {"observations": many}, {"stream": name, "value": 1}:
            socket.send(json.dumps(message))
        counts = [json.loads(socket.recv(timeout=30))["count"] for _ in range(2)]
    assert counts == [ROWS_AT_ONCE + 1, ROWS_AT_ONCE + 2]
