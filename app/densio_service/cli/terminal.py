"""Results go to stdout, and progress and notices to stderr. All that is printed is plain text."""

import math
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import msgspec
import numpy as np
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.text import Text

from densio_service.cli.failures import printable

TITLE_WIDTH = 12

out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)


def text(content: object, style: str = "") -> Text:
    return Text(printable(str(content)), style)


def show(*parts: Text | None) -> None:
    """Print those parts that there are, with a blank line between them."""
    out.print(Text("\n\n").join(filter(None, parts)), soft_wrap=True)


def show_json(content: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(content, enc_hook=np.ndarray.tolist) + b"\n")


def notify(message: str) -> None:
    err.print(text(message), soft_wrap=True)


def heading(title: str, *details: str) -> Text:
    return Text.assemble(text(title, "bold"), "  ", text(", ".join(filter(None, details))))


def facts(pairs: Iterable[tuple[str, str]]) -> Text:
    """Lines under short titles. A title that repeats is shown once."""
    rows, last = [], None
    for title, sentence in pairs:
        # In a pipe each stays on one line, for grep; and a command does, to be copied.
        is_whole = not out.is_terminal or sentence.startswith("densio ")
        room = max(out.width - TITLE_WIDTH, 20)
        for line in [sentence] if is_whole else textwrap.wrap(printable(sentence), room):
            margin = ("" if title == last else title).ljust(TITLE_WIDTH)
            rows.append(Text.assemble((margin, "dim"), text(line)))
            last = title
    return Text("\n").join(rows)


def table(titles: Sequence[str], rows: Iterable[Iterable[object]], align: str = "") -> Text:
    """`align` has a "<" or a ">" for each of the first columns; the rest go to the right.

    rich's own table takes eight times as long, which is seconds for a large fleet.
    """
    cells = [[text(title, "dim") for title in titles]]
    cells += [[cell if isinstance(cell, Text) else text(cell) for cell in row] for row in rows]
    for side, column in zip(align.ljust(len(titles), ">"), zip(*cells, strict=True), strict=True):
        width = max(cell.cell_len for cell in column)
        for cell in column:
            (cell.pad_right if side == "<" else cell.pad_left)(width - cell.cell_len)
    lines = [Text("  ").join(row) for row in cells]
    for line in lines:
        line.rstrip()
    return Text("\n").join(lines)


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def date(moment: float) -> str:
    """As --from and --to take it."""
    return f"{np.datetime64(math.floor(moment), 's')}Z"


def span(start: str | None, end: str | None) -> str:
    return " ".join(f"{word} {time}" for word, time in [("from", start), ("to", end)] if time)


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@contextmanager
def progress_bar(title: str, then: str | None = None) -> Iterator[Callable[[float], None]]:
    """A function that takes the fraction done. At 1, the bar pulses under the title `then`.

    The bar is drawn only on a terminal, and leaves nothing behind.
    """
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    hidden = not err.is_interactive
    with Progress(
        *columns, TimeElapsedColumn(), console=err, transient=True, disable=hidden
    ) as bar:
        first = bar.add_task(printable(title), total=1)
        second = bar.add_task(then or "", total=None, visible=False)

        def advance(fraction: float) -> None:
            waiting = then is not None and fraction >= 1
            bar.update(first, completed=fraction, visible=not waiting)
            bar.update(second, visible=waiting)

        yield advance


@contextmanager
def computing(title: str) -> Iterator[Callable[[float], None]]:
    """A progress bar for an estimator, with a notice if it must first be compiled."""
    from densio_service.compiling import notice_of_compiling  # It loads numba.

    with notice_of_compiling(notify), progress_bar(title) as progress:
        yield progress
