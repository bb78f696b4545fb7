"""How a long computation tells its caller how far it has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called with the fraction of the work that is done, from 0 to 1. It may raise to stop the work."""


def unreported(fraction: float) -> None:
    """The `Progress` of work that nobody watches."""


def section(progress: Progress, start: float, stop: float) -> Progress:
    """Report one step's progress as the stretch from `start` to `stop` of the whole."""
    return lambda fraction: progress(min(start + fraction * (stop - start), stop))


def open_ended(steps: int, halfway: int) -> float:
    """A fraction for a loop of unknown length: ½ after `halfway` steps, and never quite 1."""
    return steps / (steps + halfway)
