from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from densio_service.errors import Problem


class Target(NamedTuple):
    run: Callable[[bytes], None]
    examples: list[bytes]
    quick_runs: int
    """As many as take about a second."""

    def accepts(self, data):
        """Raises unless the data is taken, or refused in a way that can be sent."""
        try:
            self.run(data)
        except Problem as refusal:
            check_refusal(refusal)
            return False
        return True


@contextmanager
def refusing():
    """The library refuses with a ValueError."""
    try:
        yield
    except ValueError as refusal:
        raise Problem(422, str(refusal)) from None


def check_refusal(refusal):
    assert 400 <= refusal.status < 500
    assert 0 < len(refusal.detail.encode()) < 2000


TARGETS: dict[str, Target] = {}


def target(*examples, quick_runs):
    def register(run):
        as_bytes = [data.encode() if isinstance(data, str) else data for data in examples]
        TARGETS[run.__name__] = Target(run, as_bytes, quick_runs)
        return run

    return register
