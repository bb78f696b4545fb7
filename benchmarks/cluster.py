"""What a cluster costs: CPU against embedded mode, each replica's share, and recovery from faults.

NATS has three nodes that flush every write. Clients spread their requests over all replicas.
"""

import argparse
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.fleet import resident
from benchmarks.load import cpu_seconds, request, send
from benchmarks.service import one, thousand, writes
from tests.faults import Trial
from tests.nats import Nats
from tests.replicas import Replicas
from tests.server import Server

STREAMS, CONNECTIONS, ROUNDS = 2000, 64, 3


def rows(count):
    body = [{"stream": f"s{n}", "value": one()["value"]} for n in range(1000)]
    return [request("POST", "/v1/observations", body)] * count


CASES = {  # The batches are enough to include their share of snapshots.
    "one reading": lambda: writes("s", STREAMS, 60_000, one),
    "a batch of 1,000": lambda: writes("s", STREAMS, STREAMS, thousand) * 18,
    "rows for 1,000 streams": lambda: rows(2000),
}


def spend(servers, brokers, requests):
    """CPU in µs a request: each server's, and the brokers' together."""
    pids = [*(server.process.pid for server in servers), *brokers]
    before = np.array(list(map(cpu_seconds, pids)))
    with ThreadPoolExecutor() as pool:
        shares = [requests[n :: len(servers)] for n in range(len(servers))]
        list(pool.map(lambda s, r: send(s.port, r, CONNECTIONS // len(servers)), servers, shares))
    servers[0].http.get("/v1/events").raise_for_status()  # which has all backlogs learned
    spent = (np.array(list(map(cpu_seconds, pids))) - before) / len(requests) * 1e6
    return spent[: len(servers)], spent[len(servers) :].sum()


def measure(servers, brokers, loads):
    """The MB that warm streams take in each server, and what `spend` gives for each load."""
    empty = np.array(list(map(resident, servers)))
    spend(servers, brokers, writes("s", STREAMS, 2 * STREAMS, thousand))
    memory = (np.array(list(map(resident, servers))) - empty) / 1e6
    return memory, {name: spend(servers, brokers, load) for name, load in loads.items()}


def costs(folder):
    loads = {name: make() for name, make in CASES.items()}
    with Server(folder / "embedded") as server:
        memory, embedded = measure([server], [], loads)
    print(f"Embedded: {STREAMS:,} streams take {memory[0]:.0f} MB")
    for name, (spent, _) in embedded.items():
        print(f"  {name:24} {spent[0]:8.0f} µs")
    for count in 1, 2, 4:
        with Nats(folder / f"nats{count}") as nats, Replicas(nats, folder) as replicas:
            servers = replicas.start(*(f"{n}/{count}" for n in range(count)))
            memory, spent = measure(servers, nats.pids, loads)
        print(f"{count} shards: {memory.mean():.0f} MB a replica, at most {memory.max():.0f}")
        for name, (each, brokers) in spent.items():
            ratio = (each.sum() + brokers) / embedded[name][0][0]
            print(
                f"  {name:24} {each.mean():8.0f} µs a replica, {brokers:6.0f} in NATS;"
                f" in all {ratio:.2f} of embedded"
            )


def faults(folder, rounds):
    with Nats(folder / "nats") as nats, Replicas(nats, folder) as replicas:
        with Trial(nats, replicas, writers=16) as trial:
            for fault in (
                trial.kill_replicas,
                trial.kill_leader,
                trial.pause_replica,
                trial.kill_everything,
            ):
                seconds = [fault() for _ in range(rounds)]
                usual, worst = np.median(seconds), max(seconds)
                print(f"{fault.__name__:16} writes resume in {usual:.1f} s, at worst {worst:.1f}")
        print(f"All {trial.verify():,} acknowledged readings are there once, on every replica.")


def main(only=None, rounds=ROUNDS):
    with tempfile.TemporaryDirectory() as folder:
        if only != "faults":
            costs(Path(folder))
        if only != "costs":
            faults(Path(folder), rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["costs", "faults"])
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="Times that each fault strikes")
    main(**vars(parser.parse_args()))
