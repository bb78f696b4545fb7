"""Real series over REST and over WebSocket must leave the very state that the library reaches.

Each CSV in the folder has the columns `timestamp` and `value`, as in the Numenta Anomaly Benchmark.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path

import msgspec
import pandas as pd

import densio
from densio_service.core.outcomes import Tally
from densio_service.core.snapshot import pack
from tests.server import Server

BATCH = 97


def accepted_by_the_rules(batches):
    """Each batch in time order, less what an earlier one held. These series are never stale."""
    seen, values = set(), []
    for batch in batches:
        pairs = sorted(zip(batch["times"], batch["values"], strict=True), key=lambda pair: pair[0])
        values += [value for time, value in pairs if (time, value) not in seen]
        seen.update(pairs)
    return values


def over_rest(server, name, batches):
    return [server.http.post(f"/v1/streams/{name}/observations", json=b).json() for b in batches]


def over_socket(server, name, batches):
    with server.socket(f"/v1/streams/{name}/ws?rate=0", max_queue=None) as socket:
        for batch in batches:
            socket.send(json.dumps(batch))
        return [json.loads(socket.recv(timeout=60)) for _ in batches]


def check(server, path, interface, size):
    table, name = pd.read_csv(path), f"{path.stem}-{interface.__name__}"
    parts = (table[start : start + size] for start in range(0, len(table), size))
    batches = [{"values": p["value"].tolist(), "times": p["timestamp"].tolist()} for p in parts]
    totals = Counter()
    for reply in interface(server, name, batches):
        totals.update({outcome: reply[outcome] for outcome in Tally._fields})
    model = densio.Adaptive()
    model.update(accepted_by_the_rules(batches))
    served = server.http.get(f"/v1/streams/{name}/export").json()["arrays"]
    same = served == json.loads(msgspec.json.encode(pack(model.arrays())))
    print(f"{name:52} {len(table):6} rows  {dict(+totals)}  {'same' if same else 'DIFFERENT'}")
    return same and totals.total() == len(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with series/nab/*.csv")
    paths = sorted(parser.parse_args().data.glob("series/nab/*.csv"))
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder, "data")) as server:
        interfaces = (over_rest, BATCH), (over_socket, 1)
        results = [
            check(server, path, interface, size) for path in paths for interface, size in interfaces
        ]
    print(f"{sum(results)} of {len(results)} runs match the library, with every row accounted for")
    raise SystemExit(not (results and all(results)))


if __name__ == "__main__":
    main()
