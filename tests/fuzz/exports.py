"""An export that is taken gives a stream that can be written, archived, relearned and saved."""

import functools
import struct

import msgspec
import numpy as np

from densio_service.core import housekeeping
from densio_service.core.chunks import (
    compress,
    decompress,
    describe,
    with_checksum,
)
from densio_service.core.codec import encode
from densio_service.core.commands import Context, Relearn, Write
from densio_service.core.exports import read_export
from densio_service.core.reports import summarise
from densio_service.core.saving import portable, restored, snapshot_of
from densio_service.core.snapshot import decode_snapshot
from densio_service.core.stream import Stream
from densio_service.readings import batch_of
from tests.fuzz.target import target

NOW = 1.8e9
NOISE = np.random.default_rng(0).normal(size=120).round(1)
TIMES = NOW - np.arange(120.0, 0, -1)
STREAMS = [
    ({}, NOISE.tolist()),
    ({"states": [0, 1]}, (NOISE > 0).astype(float).tolist()),
    ({"model": "markov"}, [f"mode {x:.0f}" for x in NOISE]),
]
"""A declaration, and readings."""

ODD = [0, 1, -1, 7, 2**24, 2**30, 2**31, 2**53, 2**63 - 1, 2**64 - 1, 0.5, 1e18, 1e308, -1e308]
EDIT = struct.Struct("<BHB")
"""Which part, where in it, and which odd number or byte."""


def context(sequence, seconds=0.0):
    return Context(sequence, NOW + seconds, 1.0, checked_through=sequence)


@functools.cache
def exported(number):
    """As JSON, but for its one chunk, which has the first 100 readings."""
    declaration, readings = STREAMS[number]
    stream = Stream(declaration, {}, context(1))
    stream.write(Write("s", batch_of(readings, TIMES)), context(1))
    held = stream.history.unarchived()
    stream.history.set_unarchived(held[100:])
    stream.history.set_manifest(describe(1, held[:100], b""))
    return msgspec.json.encode(portable(snapshot_of(stream))), held[:100]


def crafted(number, edits):
    """Its checksum and its manifest are made to fit, as anyone could."""
    text, held = exported(number)
    export, held = msgspec.json.decode(text), held[np.arange(100)]
    export["timeline"]["run"] = {"lag": 0, "since": 0, "writes": 0, "readings": 0}
    parts = export["timeline"], export["timeline"]["run"], export["progress"]
    fields = [(part, name) for part in parts for name in part] + [(export, "first_index")]
    fields += [(export["totals"], n) for n in range(5)]
    for part, at, odd in edits:
        if part % 4 == 0:
            owner, name = fields[at % len(fields)]
            owner[name] = ODD[odd % len(ODD)]
        elif part % 4 < 3:
            column = held.times if part % 4 == 1 else held.values
            column[[0, -1, slice(None)][at % 3]] = ODD[odd % len(ODD)]
    content = bytearray(compress(held)[4:])
    for part, at, byte in edits:
        if part % 4 == 3:
            content[at % len(content)] = byte
    export["chunks"] = [chunk := with_checksum(bytes(content))]
    export["history"]["manifest"]["data"] = describe(0, held, chunk).tobytes()
    return msgspec.json.encode(export)


def edited(number, part, at, odd):
    return bytes([number]) + EDIT.pack(part, at, ODD.index(odd))


@target(
    b"\0",
    edited(0, 0, 0, 2**31),
    edited(0, 0, 0, -1),
    edited(0, 0, 8, 2**64 - 1),
    edited(0, 0, 10, 0),
    edited(0, 0, 10, 2**53),
    edited(0, 1, 0, -1e308),
    edited(1, 2, 0, 7),
    edited(2, 2, 1, 0.5),
    edited(0, 3, 20, 7),
    quick_runs=150,
)
def export(data):
    """A byte chooses the stream, and the rest are edits of its export."""
    number, edits = sum(data[:1]) % len(STREAMS), data[1 : 1 + 8 * EDIT.size]
    edits = list(EDIT.iter_unpack(edits[: len(edits) // EDIT.size * EDIT.size]))
    snapshot = read_export(crafted(number, edits))
    stream, readings = restored(snapshot), STREAMS[number][1]
    for seconds, lag in (0, 0), (1, 50.5), (31, 50.5), (62, 50.5):  # The clock moves.
        batch = batch_of(readings[:1], np.array([NOW + seconds - lag]))
        stream.write(Write("s", batch), context(2, seconds))
        if seconds == 1:
            relearn = Relearn("s", stream.history.version, snapshot.chunks)
            housekeeping.relearn(stream, relearn, context(3))
    loaded = restored(decode_snapshot(encode(snapshot_of(stream))))
    msgspec.json.encode(summarise("s", loaded, context(4)))
    for piece in loaded.history.unarchived().sorted().split():
        data = compress(piece)
        assert len(decompress(data)) == describe(1, piece, data)["count"]
