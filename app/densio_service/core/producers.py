"""Makes it harmless for a replica to send commands again when it got no answer.

A sender has one ticket out at a time, and numbers them. So a ticket is new if its number is the
highest from that sender. A lower one is a repeat, or was given up and has been overtaken.
"""

from collections.abc import Callable
from typing import TypeVar

from densio_service.core.commands import Ticket
from densio_service.core.outcomes import Result
from densio_service.errors import unknown_outcome

SENDERS, ANSWERS = 16_384, 256
"""The most recent of each are remembered."""

Value = TypeVar("Value")


class Tickets:
    def __init__(self, highest: dict[str, int]) -> None:
        self.highest = highest
        self._answers: dict[str, tuple[int, list[Result]]] = {}

    def admit(self, ticket: Ticket) -> bool:
        """Whether it is new. One without a sender always is."""
        is_new = ticket.number > self.highest.get(ticket.sender, -1)
        if is_new and ticket.sender:
            _keep(self.highest, ticket.sender, ticket.number, SENDERS)
        return is_new

    def honour(self, ticket: Ticket, apply: Callable[[], list[Result]]) -> list[Result]:
        """The results of `apply` for a new ticket, and the same again for a repeat."""
        if self.admit(ticket):
            _keep(self._answers, ticket.sender, (ticket.number, apply()), ANSWERS)
        number, results = self._answers.get(ticket.sender, (None, []))
        if number == ticket.number and len(results) == ticket.commands:
            return results
        return [unknown_outcome("The answer was lost as a replica restarted.")] * ticket.commands


def _keep(recent: dict[str, Value], key: str, value: Value, most: int) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
