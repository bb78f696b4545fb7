"""Brings the stored arrays of older versions up to date, one version at a time.

Whenever a model or the monitor stores other arrays, or gives other answers to the same readings,
append a migration to its list at the end of this file. That raises its version. If only the
answers change, the migration is `dict`.

A migration describes the past. So it imports nothing from the models, and never changes once it is
released. Its arrays may come from a user's file: it raises ValueError for those it cannot read.
"""

from collections.abc import Callable

from densio.online.layout import Arrays

Migration = Callable[[Arrays], Arrays]

ADAPTIVE: list[Migration] = []
MARKOV: list[Migration] = []
MONITOR: list[Migration] = []
