"""How a text file's lines may be split into cells.

Each way of splitting has a cost: rows of different lengths, and cells that are no number, date or
plain word. clevercsv's own score would take decimal commas, and spaces in a cell, for delimiters.
"""

import csv
import re
from collections import Counter

from densio_service.formats.tables.blocks import TextRow
from densio_service.formats.tables.cells import CellKind, is_comment, kind_of
from densio_service.formats.tables.options import TableOptions

MARKS = ";\t|,"
ONE_COLUMN, NO_DELIMITER = "", "\x1f"  # The second stands in for the first in a parser.
SPACES = " "  # any run of white space
LOG = "log"
"""Any mixture of marks and spaces, with values that may have names: `08:00 -> t: 21.5, rh=40`."""

BASE_COSTS = {**dict.fromkeys(MARKS, 0.0), ONE_COLUMN: 0.0, SPACES: 0.1, LOG: 1.15}
RAGGED_COST, WORD_COST, ODD_NUMBER_COST = 2.0, 0.25, 0.2
"""An odd number has a unit, a space between its thousands, or a leading zero."""

MARGIN = 1.0
"""Splits that cost this much more than the best are not worth reading further."""

SAMPLE_LINES, SAMPLE_CHARACTERS = 30, 2**13

WORD = re.compile(r'"([^"]*)"|(\S+(?: [AP]M\b)?)')
LOG_WORD = re.compile(
    r"(?:([^\W\d][\w.()/%°]{0,40}+(?: [^\W\d][\w()]{0,40}+){0,3}) ?[:=]\s*)?"
    r"([^\s,;|]+(?:(?<=:\d\d),\d{3}(?= ))?(?: [AP]M\b)?)"
)
DIGIT, VALUE = re.compile(r"\d"), re.compile(r"\W*\d")
ODD_NUMBER = re.compile(r"0\d\d?$|\S+ \d")
NAMED_NUMBER = re.compile(r"[^\W\d]\d? ?[:=] ?-?\d|->")


def lines_of_data(start: list[str]) -> list[str]:
    """The last of the file's first lines that have digits, since those are below any title."""
    lines = [line.strip("\r\n") for line in start if line.strip() and not is_comment(line)]
    lines = list(filter(DIGIT.search, lines)) or lines
    most = min(SAMPLE_LINES, SAMPLE_CHARACTERS * len(lines) // (sum(map(len, lines)) + 1) + 3)
    half = SAMPLE_CHARACTERS // 2  # Of a long line, the start and the end are enough.
    return [line[:half] + line[half:][-99:] for line in lines[len(lines) // 2 :][-most:]]


def likely_delimiters(lines: list[str], options: TableOptions) -> dict[str, float]:
    """Each with its cost, the cheapest first."""
    if options.delimiter or not lines:
        return {options.delimiter or ONE_COLUMN: 0}
    costs = {mark: cost for mark in BASE_COSTS if (cost := _cost(lines, mark)) is not None}
    if options.decimal and "," in costs and abs(costs[","] - costs[ONE_COLUMN]) < MARGIN:
        costs["," if options.decimal == "," else ONE_COLUMN] += 2 * MARGIN
    ranked = sorted(costs, key=costs.__getitem__)
    return {mark: costs[mark] for mark in ranked if costs[mark] < costs[ranked[0]] + MARGIN}


def find_quotation(lines: list[str], delimiter: str) -> str:
    if "'" not in (sample := "\n".join(lines).replace("\0", "")):
        return '"'
    from clevercsv import Detector

    found = Detector().detect(sample[: 2 * SAMPLE_CHARACTERS], delimiters=[delimiter])
    return "'" if found and found.quotechar == "'" else '"'


def split_words(line: str) -> TextRow:
    """At white space, except within quotation marks and before AM or PM."""
    if '"' not in line and "M" not in line:
        return line.split()
    return [quoted or bare for quoted, bare in WORD.findall(line)]


def split_log(line: str) -> tuple[tuple[str, ...], TextRow, TextRow]:
    """A line's wording without its values, the names of these if they have any, and the values."""
    words = [(name, word, name or VALUE.match(word)) for name, word in LOG_WORD.findall(line)]
    wording = tuple(name if is_value else word for name, word, is_value in words)
    return wording, [n for n, _, kept in words if kept], [w for _, w, kept in words if kept]


def _cost(lines: list[str], delimiter: str) -> float | None:
    """The mean over the lines, where those with more digits count more. None if it splits none."""
    shapes, cost = Counter[object](), 0.0
    for line in lines:
        weight, row = len(DIGIT.findall(line)) + 1, split_words(line)
        if delimiter == LOG:  # It drops words and cuts cells, which must not make it the cheapest.
            wording, _, row = split_log(line)
            cost += weight * (WORD_COST * (len(wording) - len(row)) + line.count('"'))
        elif delimiter != SPACES:
            mark = delimiter or NO_DELIMITER
            row = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
        shapes[wording if delimiter == LOG else len(row)] += weight
        cost += weight * sum(_cell_cost(c.strip(), len(row)) for c in row if f'"{c}"' not in line)
    (usual, agreeing), total = shapes.most_common(1)[0], shapes.total()
    if (usual == 1 and delimiter != ONE_COLUMN) or (delimiter == LOG and 2 * agreeing < total):
        return None
    has_regular_tabs = len({line.count("\t") for line in lines}) == 1 and "\t" in lines[0].strip()
    base = BASE_COSTS[delimiter] + (delimiter == SPACES and has_regular_tabs)
    return base + (cost + RAGGED_COST * (total - agreeing)) / total


def _cell_cost(cell: str, width: int) -> float:
    kind = kind_of(cell)
    if kind is CellKind.QUANTITY or (kind is CellKind.NUMBER and ODD_NUMBER.match(cell)):
        return ODD_NUMBER_COST + cell.count("\t")
    if kind is not CellKind.TEXT:
        return sum(map(cell.count, ";\t|")) + (cell.endswith(",") or cell.startswith(","))
    typed = sum(kind_of(word) is not CellKind.TEXT for word in cell.split()[:SAMPLE_LINES])
    joined = sum(map(cell.count, MARKS)) + len(NAMED_NUMBER.findall(cell)) + (cell[-1] in ":,;") / 2
    return WORD_COST + joined + max(min(typed - 1, 1 if width > 1 else typed), 0)
