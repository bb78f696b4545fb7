"""Which stream each cell of a table goes to.

In wide form, each column of readings is a stream. In long form, other columns give each row a
name, and there is a stream for each name and column of readings. Names are numbered as they are
met, and a stream's number is its name's number × the columns of readings + its column's number.
"""

import unicodedata
from itertools import compress

import numpy as np

from densio.arrays import Ints
from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.blocks import TextCells, factorize
from densio_service.formats.tables.diagnostics import Diagnostics, quote
from densio_service.formats.tables.infer.roles import Roles
from densio_service.formats.tables.infer.rows import DataBlock
from densio_service.formats.tables.options import TableOptions
from densio_service.limits import NAME_LENGTH

LEFT_OUT = -1


class StreamNames:
    def __init__(self, roles: Roles, options: TableOptions, diagnostics: Diagnostics) -> None:
        if options.only and not roles.names:
            raise Problem(422, "only: No column names the streams. Give `name`, or use `columns`.")
        self._roles, self._options, self._diagnostics = roles, options, diagnostics
        self._numbers: dict[str, int] = {} if roles.names else {"": 0}

    def read(self, data: DataBlock) -> tuple[DataBlock, Ints]:
        """The rows to keep, and the number of each one's name."""
        if not self._roles.names:
            return data, np.zeros(len(data.lines), dtype=np.int64)
        parts = [data.columns[column.position] for column in self._roles.names]
        keys = parts[0] if len(parts) == 1 else list(map("\0".join, zip(*parts, strict=True)))
        distinct, which = factorize(keys)
        names = np.array([self._number_of(key.split("\0")) for key in distinct], np.int64)[which]
        if len(self._numbers) * len(self._roles.readings) > limits.DISTINCT_TEXTS:
            raise Problem(
                413, f"A table may name at most {limits.DISTINCT_TEXTS:,} streams. Check `name`."
            )
        is_kept = names != LEFT_OUT
        if is_kept.all():
            return data, names
        reason = "not among `only`" if self._options.only else "no name"
        for line in compress(data.lines, ~is_kept):
            self._diagnostics.skipped.add_row(line, reason)
        return data.where(is_kept.tolist()), names[is_kept]

    def streams(self) -> list[str]:
        """Their full names, in the order of their numbers."""
        headers = [column.name for column in self._roles.readings]
        if not self._roles.names:
            names = headers
        elif len(headers) == 1:
            names = list(self._numbers)
        else:
            names = [f"{name}/{header}" for name in self._numbers for header in headers]
        return [self._options.prefix + name for name in names]

    def note_similar_names(self) -> None:
        """Point out the first two names that the sender may have meant as one."""
        seen: dict[str, str] = {}
        for name in self._numbers:
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (twin := seen.setdefault(plain, name)) != name:
                self._diagnostics.notes.add(
                    f"{quote(twin)} and {quote(name)} are different streams."
                )
                return

    def _number_of(self, cells: TextCells) -> int:
        name = "/".join(" ".join(cell.split()) for cell in cells if cell.strip())
        name = unicodedata.normalize("NFC", name)
        if not name or (self._options.only and name not in self._options.only):
            return LEFT_OUT
        return number_in(self._numbers, name)


def number_in(numbers: dict[str, int], word: str) -> int:
    """A new word gets the next number. Of one that is too long, enough is kept to be refused."""
    return numbers.setdefault(word[: NAME_LENGTH + 1], len(numbers))
