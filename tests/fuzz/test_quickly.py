import random

import pytest

from tests.fuzz import assets, exports, files, fits, models, readings  # noqa: F401 (they register)
from tests.fuzz.target import TARGETS

WORDS = b'9 0 - . , ; : " \\ # e999 1e308 nan \r \n \t \0 \xff \xc3\xa9 \\ud800 [ { <'.split(b" ")


def mutated(example, rng):
    data = bytearray(example)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.randbytes(1), rng.choice(WORDS), data[other : other + 8]])
        data[at : at + rng.choice([0, 1, len(new)])] = new
    return bytes(data)


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_examples_are_taken_or_clearly_refused(name):
    target, rng, taken = TARGETS[name], random.Random(name), 0
    mutations = (mutated(rng.choice(target.examples), rng) for _ in range(target.quick_runs))
    for data in *target.examples, *mutations:
        try:
            taken += target.accepts(data)
        except Exception as fault:
            fault.add_note(f"The input was {data!r}")
            raise
    assert taken > len(target.examples), "No mutation got past the first checks."
