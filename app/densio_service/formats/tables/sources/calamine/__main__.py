"""The child's entry: limit itself, read the sheet, and print the rows and the outcome."""

import sys
from pathlib import Path
from zipfile import ZipFile

import msgspec
from python_calamine import CalamineWorkbook

from densio_service.errors import Problem
from densio_service.formats.tables import limits
from densio_service.formats.tables.sources.calamine import (
    XLS_MAGIC,
    SheetRefusal,
    SheetRequest,
    SheetSummary,
    WorkbookFormat,
    formulas,
    out_of_memory,
    sheets,
)

SHEETS_NAMED = 1000
"""The most other sheets that the report lists."""

FORMAT_BY_PART: dict[str, WorkbookFormat] = {
    "workbook.bin": "xlsb",
    ".rels": "xlsx",
    "content.xml": "ods",
}
"""The first of these that a zip archive has tells its format."""


def main() -> None:
    path, request = Path(sys.argv[1]), msgspec.json.decode(sys.stdin.read(), type=SheetRequest)
    _limit_resources(request)
    try:
        _print(_print_rows(path, request))
    except BaseException as error:  # Damage raises all kinds, and a Rust panic is no Exception.
        refusal = _refusal(error, request)
        _print(SheetRefusal(refusal.status, refusal.detail))


def _limit_resources(request: SheetRequest) -> None:
    if sys.platform == "win32":
        return
    import resource

    wanted = {resource.RLIMIT_CPU: request.cpu_seconds, resource.RLIMIT_CORE: 0}
    if sys.platform == "linux":  # On macOS, every process starts with gigabytes of addresses.
        wanted[resource.RLIMIT_AS] = request.memory_mib * 2**20
    for kind, most in wanted.items():
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (most if hard < 0 else min(most, hard), hard))


def _print_rows(path: Path, request: SheetRequest) -> SheetSummary:
    size = path.stat().st_size
    most_inflated = limits.WORKBOOK_INFLATED_MIB.for_size(size) * 2**20
    _require_at_most(limits.WORKBOOK_BYTES, size, "A workbook may have")
    form = _checked_format(path, most_inflated)
    with path.open("rb") as file:  # Given a path, calamine would trust its extension.
        book = CalamineWorkbook.from_filelike(file)
    name, others = sheets.choose(book, request.sheet)
    uncalculated = formulas.find_uncalculated(path, name) if form == "xlsx" else {}
    printed = 0
    for block in sheets.blocks(book, name, request.decimal, blanks=uncalculated):
        printed += _print(block)
        _require_at_most(most_inflated, printed, "The text in a workbook of this size may have")
    return SheetSummary(form, name[: limits.TEXT_LENGTH], others[:SHEETS_NAMED], bool(uncalculated))


def _checked_format(path: Path, most_inflated: int) -> WorkbookFormat:
    """A zip bomb that states its size is refused here, and any other by the process's limits."""
    with path.open("rb") as file:
        if file.read(len(XLS_MAGIC)) == XLS_MAGIC:
            return "xls"
    with ZipFile(path) as archive:
        parts = archive.infolist()
    inflated = sum(part.file_size for part in parts)
    _require_at_most(most_inflated, inflated, "A workbook of this size may inflate to")
    names = {formulas.part_name(part.filename).rpartition("/")[2] for part in parts}
    for name, form in FORMAT_BY_PART.items():
        if name in names:
            return form
    raise Problem(422, "The file is a zip archive, but not a workbook. Unpack it.")


def _require_at_most(most: int, size: int, subject: str) -> None:
    if size > most:
        raise Problem(413, f"{subject} at most {most:,} bytes. Save it as CSV.")


def _refusal(error: BaseException, request: SheetRequest) -> Problem:
    if isinstance(error, Problem):
        return error
    # calamine has a cap of its own on a sheet's rectangle, and no type for that error.
    if isinstance(error, MemoryError) or "Cell limit exceeded" in str(error):
        return out_of_memory(request)
    return Problem(
        422,
        f"The file cannot be read as a workbook ({str(error)[:200]}). It may be damaged, or"
        " protected by a password. Save it as CSV.",
    )


def _print(message: object) -> int:
    return sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")


if __name__ == "__main__":
    main()
