"""Fuzzing of the parsers that we wrote, of exports, and of models restored from damaged arrays.

A target takes any bytes. It may refuse them clearly, but anything else that it raises is a fault,
and so is a warning. pytest runs each on seeded mutations of its examples. To search for longer,
guided by coverage:

    pip install atheris
    python -m tests.fuzz table -max_total_time=300

libFuzzer's other flags work too, and a file in their place replays that input. To have compiled
code check its indices, set NUMBA_BOUNDSCHECK=1.
"""
