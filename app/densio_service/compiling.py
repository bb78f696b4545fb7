"""Telling whoever waits that the wait is for the compiler, and will not come again."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

NOTICE = "Compiling the models, which can take a minute. Later runs skip this."


class _Announcer(event.Listener):  # type: ignore[misc]
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._has_said = say, False

    def on_start(self, _: object) -> None:
        if not self._has_said:
            self._has_said = True
            self._say(NOTICE)

    def on_end(self, _: object) -> None:
        pass


@contextmanager
def notice_of_compiling(say: Callable[[str], None]) -> Iterator[None]:
    """Say so once if numba compiles inside the block. Loading from its cache does not count."""
    with event.install_listener("numba:compile", _Announcer(say)):
        yield
