"""The child's entry: limit itself, and print the file's content and the outcome."""

import csv
import errno
import gzip
import re
import shutil
import sys
from pathlib import Path
from zipfile import ZipFile

import msgspec
from python_calamine import CalamineWorkbook

from densio_service.errors import Problem
from densio_service.formats.tables import child, limits
from densio_service.formats.tables.child import Refusal, Request, Unpacked, formulas, sheets
from densio_service.formats.tables.diagnostics import quote, quote_some

MOST_SHEETS_NAMED = 1000

ARROW_MIB = 512
"""The addresses that pyarrow's libraries take, before any file is read."""

FORMAT_BY_PART = {"workbook.bin": "xlsb", ".rels": "xlsx", "content.xml": "ods"}
"""The first of these that a zip archive has tells that it is a workbook, and of which format."""

NO_TABLE = re.compile(r"(?i)(^|/)(\.|__MACOSX/|readme|licen[cs]e)|(/|\.(md|pdf|html?|xml|png))$")


def main() -> None:
    path, request = Path(sys.argv[1]), msgspec.json.decode(sys.argv[2], type=Request)
    with path.open("rb") as file:
        start = file.read(8)
    is_parquet = start.startswith(child.PARQUET)
    _limit_resources(request.cpu_seconds, request.memory_mib + ARROW_MIB * is_parquet)
    outcome: Unpacked | Refusal
    try:
        outcome = _print_content(path, start, request)
    except Problem as problem:
        outcome = Refusal(problem.status, problem.detail)
    except BaseException as error:  # Damage raises all kinds, and a Rust panic is no Exception.
        # calamine has a cap of its own on a sheet's rectangle, and no type for that error.
        if isinstance(error, MemoryError) or "Cell limit exceeded" in str(error):
            sys.exit(errno.ENOMEM)
        kind = "Parquet" if is_parquet else "a workbook or an archive"
        cause = "it is cut short, damaged, protected by a password or another kind of document"
        outcome = Refusal(422, f"The file starts like {kind}, but {cause}. Export it again.")
    sys.stderr.buffer.write(b"\n" + msgspec.json.encode(outcome))


def _limit_resources(cpu_seconds: int, memory_mib: int) -> None:
    if sys.platform == "win32":
        return
    import resource

    wanted = {resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_CORE: 0}
    if sys.platform == "linux":  # On macOS, every process starts with gigabytes of addresses.
        wanted[resource.RLIMIT_AS] = memory_mib * 2**20
    for kind, most in wanted.items():
        _, hard = resource.getrlimit(kind)
        resource.setrlimit(kind, (most if hard < 0 else min(most, hard), hard))


def _print_content(path: Path, start: bytes, request: Request) -> Unpacked:
    if start.startswith(child.PARQUET):
        from densio_service.formats.tables.child import parquet

        return parquet.write_csv(path)
    if start.startswith(child.GZIP):
        with gzip.open(path) as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        return Unpacked("archive")
    if start.startswith(child.XLS):
        return _print_sheet(path, "xls", 0, request)
    with ZipFile(path) as archive:
        names = {formulas.part_name(name).rpartition("/")[2] for name in archive.namelist()}
        form = next((form for name, form in FORMAT_BY_PART.items() if name in names), None)
        if form is None:
            return _print_member(archive, request.sheet)
        inflated = sum(part.file_size for part in archive.infolist())
    return _print_sheet(path, form, inflated, request)


def _print_member(archive: ZipFile, given: str | None) -> Unpacked:
    names = [name for name in archive.namelist() if not NO_TABLE.search(name)]
    if not names:
        raise Problem(422, "The zip archive holds no table.")
    chosen = child.named(names, given) if given and len(names) > 1 else None
    if len(names) > 1 and not chosen:
        raise Problem(422, f"The zip holds several files: {quote_some(names)}. Give `sheet`.")
    with archive.open(chosen or names[0]) as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
    return Unpacked("archive", chosen, notes=[f"Read {quote(file.name)} from the zip archive."])


def _print_sheet(path: Path, form: str, inflated: int, request: Request) -> Unpacked:
    """A zip bomb that states its size is refused here, and any other by the process's limits."""
    size = path.stat().st_size
    most_inflated = limits.WORKBOOK_INFLATED_MIB.for_size(size) * 2**20
    _require_at_most(limits.WORKBOOK_BYTES, size, "A workbook may have")
    _require_at_most(most_inflated, inflated, "A workbook of this size may inflate to")
    with path.open("rb") as file:  # Given a path, calamine would trust its extension.
        book = CalamineWorkbook.from_filelike(file)
    name, others = sheets.choose(book, request.sheet)
    uncalculated = formulas.find_uncalculated(path, name) if form == "xlsx" else {}
    printed = previous = 0
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as text:
        output = csv.writer(text)
        for line, row in sheets.TextSheet(book, name, request.decimal).rows(blanks=uncalculated):
            text.write("\n" * (line - previous - 1))  # Each row goes on the line of its number.
            printed, previous = printed + output.writerow(row), line
            _require_at_most(most_inflated, printed, "The text in a workbook of this size may have")
    found = Unpacked(form, name[: limits.TEXT_LENGTH])
    for other in [] if request.sheet else others[:MOST_SHEETS_NAMED]:
        found.skipped.append(f"Sheet {quote(other)}: one is read at a time (see `sheet`).")
    if uncalculated:
        found.notes.append("Formulas that were never calculated are missing. Recalculate them.")
    return found


def _require_at_most(most: int, size: int, subject: str) -> None:
    if size > most:
        raise Problem(413, f"{subject} at most {most:,} bytes. Save it as CSV.")


if __name__ == "__main__":
    main()
