"""Writes that are long, or committed in turns, end just as short ones do."""

import json

import numpy as np

import densio
from densio_service.api.writes import MAX_ROWS_AT_ONCE
from densio_service.core.learner import CHUNK_READINGS


def test_a_large_batch_gets_all_its_scores(http, stream):
    values = np.random.default_rng(0).normal(size=24 * CHUNK_READINGS)
    reply = http.post(f"{stream}/observations?scores=true", json={"values": values.tolist()})
    np.testing.assert_equal(np.array(reply.json()["tail"], float), densio.Adaptive().update(values))


def test_rows_in_slices_are_scored_in_order_and_safe_to_resend(http, name):
    rng = np.random.default_rng(0)
    numbers = np.where(rng.random(MAX_ROWS_AT_ONCE) < 0.5, 0, rng.integers(1, 20, MAX_ROWS_AT_ONCE))
    values = rng.normal(size=MAX_ROWS_AT_ONCE)
    body = [{"stream": f"{name}{n}", "value": x} for n, x in zip(numbers, values, strict=True)]
    body += [{"stream": "..", "value": 1}, {"stream": f"{name}alone", "value": 1}]

    def post(body):
        return http.post(
            "/v1/observations?scores=true", json=body, headers={"idempotency-key": "k"}
        )

    reply = post(body).json()
    assert (reply["accepted"], reply["rejections"][0]["index"]) == (
        MAX_ROWS_AT_ONCE + 1,
        MAX_ROWS_AT_ONCE,
    )
    tails = np.array(reply["tail"][:MAX_ROWS_AT_ONCE], float)
    for n in 0, 19:
        np.testing.assert_equal(tails[numbers == n], densio.Adaptive().update(values[numbers == n]))
    assert post(body).json()["duplicate"] == MAX_ROWS_AT_ONCE + 1
    assert post([{"stream": f"{name}new", "value": 1}, *body]).status_code == 422


def test_no_message_overtakes_rows_in_slices(server, http, name):
    with server.socket("/v1/ws") as socket:
        many = [{"stream": name, "value": 0}] * (MAX_ROWS_AT_ONCE + 1)
        for message in {"observations": many}, {"stream": name, "value": 1}:
            socket.send(json.dumps(message))
        counts = [json.loads(socket.recv(timeout=30))["count"] for _ in range(2)]
    assert counts == [MAX_ROWS_AT_ONCE + 1, MAX_ROWS_AT_ONCE + 2]
