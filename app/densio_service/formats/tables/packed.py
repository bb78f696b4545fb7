"""A workbook's sheet or a Parquet file as CSV on disk, or the file in an archive.

A tiny file of these kinds can stand for gigabytes, and calamine aborts its process if memory runs
out. They are therefore read by a child process, within `limits`.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import msgspec

from densio_service.errors import Problem
from densio_service.formats.tables import child, limits
from densio_service.formats.tables.diagnostics import Diagnostics
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.sort import Disk

CHUNK_BYTES = 2**20

FRUGAL = {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
"""Otherwise these libraries reserve more addresses at their start than the child may have."""

_children = threading.BoundedSemaphore(limits.CHILDREN_AT_ONCE)
_decode_outcome = msgspec.json.Decoder(child.Unpacked | child.Refusal).decode


def unpack(
    path: Path, options: TableOptions, diagnostics: Diagnostics, disk: Disk
) -> tuple[Path, child.Unpacked]:
    """The new file is in the disk's folder, which the caller removes."""
    size = path.stat().st_size
    request = child.Request(
        options.sheet,
        options.decimal or ".",
        memory_mib=limits.CHILD_MEMORY_MIB.for_size(size),
        cpu_seconds=limits.CHILD_CPU_SECONDS.for_size(size),
    )
    most = min(limits.UNPACKED_MIB.for_size(size) * 2**20, disk.most_unpacked)
    command = [sys.executable, "-P", "-m", child.__name__, str(path.resolve())]
    with (
        _children,
        tempfile.NamedTemporaryFile(dir=disk.folder, delete=False) as output,
        tempfile.TemporaryFile(dir=disk.folder) as messages,
        subprocess.Popen(  # After an error here, the child ends at its next write.
            [*command, msgspec.json.encode(request).decode()],
            stdout=subprocess.PIPE,
            stderr=messages,
            env=os.environ | FRUGAL,
            start_new_session=True,  # Ctrl-C is for the server, which finishes its requests.
        ) as process,
    ):
        while process.stdout and (chunk := process.stdout.read(CHUNK_BYTES)):
            if output.tell() + len(chunk) > most:
                raise Problem(413, f"This file may unpack to at most {most:,} bytes. Split it.")
            disk.reserve(len(chunk))
            output.write(chunk)
        code = process.wait()
        messages.seek(0)
        found = _outcome(code, messages.read(), request)
    for sentence in found.skipped:
        diagnostics.skipped.add(sentence)
    for sentence in found.notes:
        diagnostics.notes.add(sentence)
    return Path(output.name), found


def _outcome(code: int, messages: bytes, request: child.Request) -> child.Unpacked:
    if code == 1:  # Python's code for an uncaught exception
        raise RuntimeError(f"The child process failed: {messages.decode(errors='replace')}")
    if sys.platform != "win32" and code == -signal.SIGXCPU:
        raise Problem(413, f"This file may take at most {request.cpu_seconds} s to read. Split it.")
    if code:
        raise Problem(
            413,
            f"This file may take at most {request.memory_mib:,} MiB of memory to read. Save it as"
            " CSV or, in a workbook, delete any cells far from the table.",
        )
    outcome: child.Unpacked | child.Refusal = _decode_outcome(messages.splitlines()[-1])
    if isinstance(outcome, child.Refusal):
        raise Problem(outcome.status, outcome.detail)
    return outcome
