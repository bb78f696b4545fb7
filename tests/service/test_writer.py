"""When the storage copies SQLite's write-ahead log into the file."""

import asyncio
from functools import partial

from densio_service.storage.writer import BYTES_A_COPY, Writer, connect


def test_a_copy_runs_beside_commits_only_after_a_change(tmp_path, monkeypatch):
    """To copy a log that is copied already can lose pages, in all but the newest SQLite."""
    path, copies = tmp_path / "db", []
    monkeypatch.setattr(Writer, "_copy_log", lambda _: copies.append(1))
    db = connect(path)
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE numbers (n)")

    async def copies_after_each(statements):
        writer, counts = Writer(db, path, fsync=False), []
        for statement in statements:
            await writer.write(partial(db.execute, statement), BYTES_A_COPY)
            await writer.caught_up()
            counts.append(len(copies))
        await writer.close()
        return counts

    change, no_change = "INSERT INTO numbers VALUES (1)", "DELETE FROM numbers WHERE n = 2"
    assert asyncio.run(copies_after_each([change, no_change, change])) == [1, 1, 2]
