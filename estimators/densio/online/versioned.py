"""State that is saved as named arrays, with a version that lets its meaning change."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from densio.online.layout import Arrays, require_layout
from densio.online.migrations import Migration

_UNVERSIONED = {"version": np.array([1], np.int64)}
"""The first release stored no version."""


class Versioned(ABC):
    """A subclass converts its present state only; older arrays reach it already migrated."""

    __slots__ = ()

    MIGRATIONS: ClassVar[Sequence[Migration]] = ()
    """Its list in migrations.py. The first leads from version 1 to version 2."""

    VERSION: ClassVar[int]
    """Follows from the migrations: to raise it, add one."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.VERSION = 1 + len(cls.MIGRATIONS)

    def arrays(self) -> Arrays:
        """A copy of all that has been learned, and its "version", as arrays of plain dtypes."""
        return {"version": np.array([self.VERSION], np.int64), **self._arrays()}

    def restore(self, arrays: Arrays) -> None:
        """Take over the `arrays` of one that was built alike, by this Densio or an older one.

        Raises ValueError, and changes nothing, if they are damaged or from a newer Densio.
        """
        arrays = {**_UNVERSIONED, **arrays}
        require_layout(arrays, like=_UNVERSIONED)
        version = arrays["version"].item()
        if version < 1:
            raise ValueError(f"Array 'version' must be at least 1, not {version}.")
        if version > self.VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in version {version}, and this Densio reads "
                f"up to version {self.VERSION}. Upgrade Densio."
            )
        for migrate in self.MIGRATIONS[version - 1 :]:
            arrays = migrate(arrays)
        self._restore(arrays)

    @abstractmethod
    def _arrays(self) -> Arrays: ...

    @abstractmethod
    def _restore(self, arrays: Arrays) -> None:
        """Must refuse arrays that no such object could hold, with a ValueError.

        They may come from a user's file, and compiled code does not check its indices.
        """
