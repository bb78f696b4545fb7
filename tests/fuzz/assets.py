"""An asset's export that is taken, and so its network's arrays, can be shown and can learn on."""

import functools
import json
from contextlib import suppress

import msgspec
import numpy as np

import densio
from densio_service.api.assets import AssetExport, checksum, read_export
from densio_service.asset_names import address_of
from densio_service.core.assets import Asset
from densio_service.core.codec import encode
from densio_service.core.commands import LearnRows
from densio_service.core.messages import Wording
from densio_service.core.snapshot import AssetProgress, decode_asset
from tests.fuzz.documents import edited
from tests.fuzz.models import damaged
from tests.fuzz.target import refusing, target
from tests.machines import machine

ROWS, PUMP = machine(700, 3), address_of("pump")
ROWS[[390, 600], 1] += 3
ROWS[395:450, 2] = np.nan


def learn(asset, start, stop):
    reached = AssetProgress([*"abc"], [None] * 3, [stop] * 3, last_row=[1.0] * 3, rows=stop)
    times, values = np.arange(start, stop, dtype=float), ROWS[start:stop].ravel()
    rows = LearnRows(PUMP, asset.progress.position, False, reached, times, values, 0, 0, None)
    asset.learn(rows, 1.0, stop)


@functools.cache
def trained():
    learn(asset := Asset(), 0, 400)
    return asset


def check_answers(network):
    answers = [network.surprise]
    with suppress(densio.NoReadingsError):
        answers += [each.strength for each in network.dependencies()]
        answers += [network.expected(column).ppf(0.5) for column in range(3)]
    assert np.isfinite(answers).all()


@target(
    b"",
    b"\x20\0\0\1\1",
    b"\x18\0\0\3\3",
    b"W\xaf\xd6\x08z",
    b"\x87\x8d\x97/\xa1",
    b"\x04q\xc8/\x8f",
    b"\x07\xcc1\x9d\xdd",
    quick_runs=150,
)
def network(data):
    """Edits of its arrays."""
    restored = densio.Network()
    with refusing():
        restored.restore(damaged(trained().network.arrays(), data))
    check_answers(restored)
    restored.update(ROWS[400:])
    check_answers(restored)
    densio.Network().restore(restored.arrays())


@target(b"", b"\x01\0\x0e", b"\xff\xff\1", quick_runs=150)
def asset_export(data):
    """Edits of all but its arrays."""
    state = trained().snapshot()
    export = json.loads(msgspec.json.encode(AssetExport({"prefix": ""}, state, checksum(state))))
    arrays = json.dumps(export["state"].pop("arrays")).encode()
    text = edited(json.dumps(export), data)
    _, state = read_export(text.replace(b'"state": {', b'"state": {"arrays": %s,' % arrays))
    asset = Asset.restored(state)
    learn(asset, 400, 700)
    for event in Asset.restored(decode_asset(encode(asset.snapshot()))).events:
        Wording(None, asset.timezone).event(event).encode()
