"""The SQLite file: its tables, and the ways to open it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from densio_service.storage.flush import flush
from densio_service.storage.protocol import FORMAT, require_known_format

DIGEST = "(SELECT ifnull(sum(checksum), 0) FROM snapshots) + (SELECT sequence FROM trimmed)"
"""Ties the snapshots to the checkpoint. SQLite lays the pages of its write-ahead log (WAL) over
whatever file it finds, so an old copy of the file can yield old snapshots that are each intact."""

SCHEMA = {
    3: """
    CREATE TABLE log (sequence INTEGER PRIMARY KEY, checksum INTEGER, entry BLOB);
    CREATE TABLE snapshots (name TEXT PRIMARY KEY, sequence INTEGER, checksum INTEGER, state BLOB);
    -- One row: the last checkpoint, with its global state in `common`.
    CREATE TABLE trimmed (sequence INTEGER, checksum INTEGER, common BLOB);
    INSERT INTO trimmed (sequence) VALUES (0);
    """,
    4: f"""
    CREATE TABLE blobs (name TEXT PRIMARY KEY, data BLOB);
    CREATE TABLE digest AS SELECT {DIGEST} AS total;
    CREATE TRIGGER snapshot_added AFTER INSERT ON snapshots
        BEGIN UPDATE digest SET total = total + new.checksum; END;
    CREATE TRIGGER snapshot_removed AFTER DELETE ON snapshots
        BEGIN UPDATE digest SET total = total - old.checksum; END;
    CREATE TRIGGER log_trimmed AFTER UPDATE ON trimmed
        BEGIN UPDATE digest SET total = total + new.sequence - old.sequence; END;
    """,
}
"""What each format adds."""

HEADER_BYTES = 100
USER_VERSION_BYTES = slice(60, 64)
"""Where SQLite's header has the format."""

WAL_BYTES_KEPT = 2**24
"""The WAL is reused, not cut to nothing: a flush costs half as much if its file need not grow."""


def wal_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def check_header(path: Path) -> None:
    """Refuse an unknown format before SQLite sees the file, or any other file is made."""
    if path.exists():
        with path.open("rb") as file:
            header = file.read(HEADER_BYTES)
        if header.startswith(b"SQLite") and len(header) == HEADER_BYTES:
            require_known_format(int.from_bytes(header[USER_VERSION_BYTES]), path)


def create(path: Path) -> None:
    """The file appears whole or not at all, so an empty one is always a damaged one."""
    draft = path.with_name(f"{path.name}.new")
    draft.unlink(missing_ok=True)
    with closing(_connect(draft)) as db:
        db.executescript(f"""
            PRAGMA auto_vacuum = INCREMENTAL;
            PRAGMA journal_mode = MEMORY;
            {_migration(0)};
            PRAGMA journal_mode = WAL;
        """)
    flush(draft)
    draft.replace(path)
    flush(path.parent)


def lock(path: Path) -> sqlite3.Connection:
    """Hold this file until the result is closed. Raises SQLITE_BUSY if another process does."""
    db = _connect(path)
    db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    return db


@contextmanager
def opening(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection that outlasts the block. If the block fails, the files stay as they were."""
    if not path.exists() or path.stat().st_size < HEADER_BYTES:  # SQLite would delete the WAL.
        raise sqlite3.DatabaseError("the file is missing or empty")
    had_wal = wal_of(path).exists()
    # With the file held by one process, a commit needs no system calls for locks.
    db = _connect(path, "vfs=unix-excl" if os.name == "posix" else "")
    try:
        require_known_format(_format_of(db), path)
        yield db
    except BaseException:
        # The last connection to close copies what it can read of the WAL into the file, and
        # deletes the WAL. A read-only one cannot, so let that be the last.
        with closing(_connect(path, "mode=ro")) as reader:
            with suppress(sqlite3.Error):
                _format_of(reader)
            db.close()
        if not had_wal and wal_of(path).exists() and not wal_of(path).stat().st_size:
            wal_of(path).unlink()
        raise


def has_right_digest(db: sqlite3.Connection) -> bool:
    if _format_of(db) == 3:  # It has none.
        return True
    return bool(db.execute(f"SELECT count(*) FROM digest WHERE total = {DIGEST}").fetchone()[0])


def prepare_for_writing(db: sqlite3.Connection, *, fsync: bool) -> None:
    """This brings the file to today's format, which older servers refuse."""
    db.executescript(f"""
        PRAGMA journal_mode = WAL;
        PRAGMA journal_size_limit = {WAL_BYTES_KEPT};
        PRAGMA synchronous = {"FULL" if fsync else "NORMAL"};
        PRAGMA fullfsync = ON;  -- for macOS
        PRAGMA secure_delete = FAST;  -- or some builds overwrite all that is trimmed
    """)
    if (found := _format_of(db)) < FORMAT:
        db.executescript(f"{_migration(found)}; PRAGMA wal_checkpoint")  # to update the header


def _format_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _migration(found: int) -> str:
    steps = "".join(script for version, script in SCHEMA.items() if version > found)
    return f"BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT"


def _connect(path: Path, options: str = "") -> sqlite3.Connection:
    uri = f"{path.as_uri()}?{options}"
    return sqlite3.connect(uri, uri=True, timeout=0, isolation_level=None, check_same_thread=False)
