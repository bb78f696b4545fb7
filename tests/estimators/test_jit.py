"""Compiling, and the cache of compiled code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import densio

CALLEE = """
from densio.numerics.jit import jit

@jit
def item(values, index):
    return values[index]
"""

PROGRAM = """
import numpy as np
from callee import item
from densio.numerics.jit import jit

@jit
def third(values):
    return item(values, 2)

try:
    answer = third(np.arange(5)[:2])  # Past the view's end, but within its memory.
except IndexError:
    answer = "IndexError"
print(answer, "compiled" if third.stats.cache_misses else "loaded")
"""


@pytest.fixture
def start(tmp_path):
    """Runs the program in a new process, with a cache of its own, and returns what it printed."""
    (tmp_path / "callee.py").write_text(CALLEE)
    (tmp_path / "program.py").write_text(PROGRAM)

    def run(**changes):
        settings = {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "NUMBA_BOUNDSCHECK": "0"}
        command = [sys.executable, "-B", "-W", "error", tmp_path / "program.py"]
        return (
            subprocess.check_output(command, env=os.environ | settings | changes).decode().strip()
        )

    return run


def zero_the_middle(data):
    third = len(data) // 3
    return data[:third] + bytes(third) + data[2 * third :]


def test_a_damaged_cache_is_compiled_again_and_heals(start, tmp_path):
    assert start() == "2 compiled"
    for suffix, damage in [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[::-1]),
        ("nbc", lambda data: data[: len(data) // 2]),
        ("nbc", zero_the_middle),
        ("nbc.crc", lambda data: b"\xff"),
    ]:
        (path,) = tmp_path.rglob(f"program.third*.{suffix}")
        path.write_bytes(damage(path.read_bytes()))
        assert start() == "2 compiled"
    assert start() == "2 loaded"


def test_a_change_to_a_callee_or_to_numerics_is_noticed(start, tmp_path):
    copy = shutil.copytree(Path(densio.__file__).parent, tmp_path / "densio")
    assert start() == "2 compiled"
    (tmp_path / "callee.py").write_text(CALLEE.replace("[index]", "[index] + 1"))
    assert start() == "3 compiled"
    (copy / "numerics" / "__init__.py").write_text("")
    assert start() == "3 compiled"


def test_builds_with_and_without_bounds_checks_are_cached_apart(start):
    assert start() == "2 compiled"
    assert start(NUMBA_BOUNDSCHECK="1") == "IndexError compiled"
    assert start() == "2 loaded"


def test_it_runs_where_no_cache_can_be_written(start, tmp_path):
    assert start(NUMBA_CACHE_DIR=str(tmp_path / "program.py" / "cache")) == "2 compiled"
    assert not list(tmp_path.rglob("*.nbi"))
