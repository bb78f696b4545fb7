"""What each released format stored, and what its server answered.

Never remake a folder here. When the format rises, add one: `python -m tests.stored FORMAT`.
"""

import numpy as np
import pytest

from densio_service import limits

T = 1_700_000_000
GRID = {"x": "-2,0,1,3,19,20,21.5", "q": "0.01,0.5,0.9"}


def noise(size, seed):
    return np.random.default_rng(seed).normal(size=size)


def write(http, name, values, **options):
    body = {"values": np.asarray(values, dtype=object).tolist()}
    if "start" in options:
        body["times"] = (options["start"] + 60 * np.arange(len(values))).tolist()
    headers = {"idempotency-key": options["key"]} if "key" in options else {}
    path = f"/v1/streams/{name}/observations?scores={options.get('scores', False)}"
    return http.post(path, json=body, headers=headers).json()


def answers(http):
    """All that can be asked of the streams."""
    found = {}
    for summary in http.get("/v1/streams").json()["streams"]:
        path = f"/v1/streams/{summary['name']}"
        found[summary["name"]] = {
            "summary": summary,
            "pdf": http.get(f"{path}/pdf", params=GRID).json(),
            "forecast": http.get(f"{path}/forecast", params=GRID | {"steps": 12}).json(),
            "states": http.get(f"{path}/states").json(),
            "observations": http.get(f"{path}/observations?limit=8").json(),
            "events": http.get(f"{path}/events").json(),
        }
    return found


def go_on(http):
    """The replies to further writes, whose scores depend on all that the models hold."""
    return [
        write(http, "cycle", 20 + noise(12, 20), start=T + 10**6, scores=True),
        write(http, "rounded", (20 + noise(12, 21)).round(1), scores=True),
        write(http, "counts", np.arange(12.0) % 5, scores=True),
        write(http, "bins", noise(12, 22), scores=True),
        write(http, "modes", ["run", "idle", "new"], scores=True),
        write(http, "gears", [1, "N", 7], scores=True),
        write(http, "states", [2, None, 1], key="in the log"),
        write(http, "cycle", [20.0], start=T - 60, key="in a snapshot"),
    ]


def as_upgraded(expected):
    """Format 3's answers. Its `keep` takes the new default, and Adaptive now goes by the clock."""
    for stream in expected["streams"].values():
        stream["summary"]["keep"] = limits.KEEP
        stream["summary"]["declaration"].pop("keep", None)
        if stream["summary"]["model"] == "adaptive" and "mean" in (old := stream["forecast"]):
            stream["forecast"] = {"mean": pytest.approx(old["mean"], abs=old["std"] / 4)}
    del expected["later"][0]["tail"]  # These readings follow a gap.
    return expected


def assert_alike(found, expected, path=""):
    """`found` may have more fields, other wording and last bits, and be watched otherwise."""
    if isinstance(expected, dict):
        for name in expected.keys() - {"message", "detail", "reason", "status", "next", "surprise"}:
            assert_alike(found[name], expected[name], f"{path}/{name}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), path
        for index, pair in enumerate(zip(found, expected, strict=True)):
            assert_alike(*pair, f"{path}/{index}")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-7, abs=1e-12), (path, found, expected)
    else:
        assert found == expected, (path, found, expected)
