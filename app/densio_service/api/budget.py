"""The memory or disk space that large writes share, from their first byte to their reply."""

from dataclasses import dataclass

from densio_service import limits
from densio_service.errors import Unchanged


@dataclass(slots=True)
class Budget:
    limit: int
    exhausted: str
    """The cause that a refused sender is given."""
    used: int = 0


class Reservation:
    """One sender's part of a budget. It counts the bytes that arrive, not those announced."""

    __slots__ = ("_budget", "size")

    def __init__(self, budget: Budget) -> None:
        self._budget, self.size = budget, 0

    def check(self, size: int) -> None:
        """Raises a Problem if it cannot grow to this size. A sender that is alone always can."""
        others = self._budget.used - self.size
        if others and size > max(limits.SMALL_BYTES, self.size, self._budget.limit - others):
            raise Unchanged(self._budget.exhausted)

    def resize(self, size: int) -> None:
        """A small write is never counted, and so never refused."""
        size = size if size > limits.SMALL_BYTES else 0
        self._budget.used += size - self.size
        self.size = size
