"""How a text file's lines are split into cells.

clevercsv judges between delimiters, but alone it takes decimal commas for delimiters, and spaces
within a cell too. So the candidates are first narrowed down by what the numbers look like.
"""

import re
from collections import Counter
from typing import NamedTuple

from densio_service.errors import Problem
from densio_service.formats.tables.blocks import TextRow
from densio_service.formats.tables.diagnostics import quote
from densio_service.formats.tables.options import TableOptions
from densio_service.formats.tables.parse.kinds import CellKind, kind_of

SPACES = " "
"""As a delimiter, it stands for any run of white space."""

SAMPLE_LINES = 40
SAMPLE_CHARACTERS = 2**14

WORD = re.compile(r'"([^"]*)"|(\S+(?: [AP]M\b)?)')
QUOTED = re.compile(r'"[^"]*"')
COMMA_BESIDE_NO_DIGIT = re.compile(r"(?<!\d),|,(?!\d)")
PADDED_NUMBERS = re.compile(r"\t\t|\d  +-?\d")
COMMA_NUMBER = re.compile(r"[-+−]?\d+(?:[. ]\d{3})*(?:,\d+(?:[eE][-+]?\d+)?)?")
TWO_INTEGERS = re.compile(r"-?\d{1,8},(?:0|[1-9]\d*)")
UNIX_TIME_AND_COUNT = re.compile(r"\d{9,},\d+")


class Dialect(NamedTuple):
    delimiter: str | None
    """None for a file with one column."""
    quotation: str = '"'


def find_dialect(lines: list[str], options: TableOptions) -> Dialect:
    """Judged from the last `lines` that have digits, since those are below any title."""
    rows = [line for line in lines if re.search(r"\d", line)][-SAMPLE_LINES:] or lines
    candidates = [options.delimiter] if options.delimiter else _candidates(rows[len(rows) // 2 :])
    if candidates == [","] and not options.delimiter and _commas_are_decimal(lines, options):
        return Dialect(None)
    if not candidates:
        return Dialect(None)
    if candidates == [SPACES] or (len(candidates) == 1 and "'" not in "".join(rows)):
        return Dialect(candidates[0])  # Nothing is left to judge.
    return _detect(rows, candidates)


def usual_width(lines: list[str]) -> int:
    """The commonest number of words on a line, and of two such the smaller."""
    widths = Counter(len(split_words(line)) for line in lines[-SAMPLE_LINES:])
    return max(widths, key=lambda width: (widths[width], -width), default=1)


def split_words(line: str) -> TextRow:
    """At white space, except within quotation marks and before AM or PM."""
    if '"' not in line and "M" not in line:
        return line.split()
    return [quoted or bare for quoted, bare in WORD.findall(line)]


def _detect(rows: list[str], candidates: list[str]) -> Dialect:
    from clevercsv import Detector

    sample = "\n".join(row[: SAMPLE_CHARACTERS // len(rows)] for row in rows)
    found = Detector().detect(sample.replace("\0", ""), delimiters=candidates)
    if found is None or found.delimiter not in candidates:
        return Dialect(candidates[0])
    return Dialect(found.delimiter, "'" if found.quotechar == "'" else '"')


def _candidates(rows: list[str]) -> list[str]:
    """The delimiters that most rows have, or else spaces, or none for a single column."""
    unquoted = [QUOTED.sub("0", row) for row in rows]
    common = [mark for mark in ";\t|," if 2 * sum(mark in row for row in unquoted) > len(rows)]
    commas_may_be_decimal = not any(map(COMMA_BESIDE_NO_DIGIT.search, unquoted))
    if len(common) > 1:
        return [mark for mark in common if not (mark == "," and commas_may_be_decimal)]
    if common == [","] and commas_may_be_decimal and _are_spaced_numbers(rows):
        return [SPACES]
    if common == ["\t"] and _tabs_only_align(rows):
        return [SPACES]
    return common or ([SPACES] if _have_several_fields(rows) else [])


def _are_spaced_numbers(rows: list[str]) -> bool:
    """True of "21,5 22,5", but not of "1 234,5", which is one number."""
    words = [split_words(row) for row in rows]
    if min(map(len, words)) < 2 or any(map(COMMA_NUMBER.fullmatch, rows)):
        return False
    return {kind_of(word) for row in words for word in row if "," in word} == {CellKind.NUMBER}


def _tabs_only_align(rows: list[str]) -> bool:
    """Whether the rows differ in their number of tabs, and yet agree in their number of words."""
    tabs, words = {row.count("\t") for row in rows}, {len(split_words(row)) for row in rows}
    return len(tabs) > 1 and len(words) == 1 and any(map(PADDED_NUMBERS.search, rows))


def _have_several_fields(rows: list[str]) -> bool:
    """Spaces also occur within a cell: "door open", "21.5 °C", "1 234.5"."""
    words = [split_words(row) for row in rows]
    if 1 in map(len, words) and set(map(kind_of, rows)) == {CellKind.NUMBER}:
        return False
    several = sum(
        len(own) > 1
        and kind_of(row) is not CellKind.QUANTITY
        and set(map(kind_of, own)) != {CellKind.TEXT}
        for row, own in zip(rows, words, strict=True)
    )
    return 2 * several >= max(len(rows), 1)


def _commas_are_decimal(lines: list[str], options: TableOptions) -> bool:
    """Whether lines such as "21,5" are one column."""
    numbers = [line.strip() for line in lines if COMMA_NUMBER.fullmatch(line.strip())]
    others = [line for line in lines if not COMMA_NUMBER.fullmatch(line.strip())]
    if not numbers or any("," in line for line in others[-SAMPLE_LINES:]):
        return False
    if options.decimal:
        return options.decimal == ","
    if all(map(UNIX_TIME_AND_COUNT.fullmatch, numbers)):
        return False
    if not others and all(map(TWO_INTEGERS.fullmatch, numbers)):
        raise Problem(
            422,
            f"{quote(numbers[0])} may be one number or two. Give `decimal=,` for one, or"
            " `delimiter=comma` for two.",
        )
    return True
