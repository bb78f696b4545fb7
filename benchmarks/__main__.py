"""Every benchmark of speed, one after another: about half an hour on a quiet machine."""

import subprocess
import sys

NAMES = [
    "interfaces",
    "service",
    "sockets",
    "line_protocol",
    "tables",
    "jobs",
    "fleet",
    "memory",
    "incidents",
    "assets",
    "limits",
    "stalls",
    "storage",
    "history",
    "markov",
    "adaptive_speed",
    "backup",
    "cluster",
]

for name in NAMES:
    print(f"\n# {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
