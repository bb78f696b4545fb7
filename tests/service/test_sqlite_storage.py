"""The embedded storage by itself, on real files. A copy of an open folder stands for a kill."""

import asyncio
import random
import resource
import shutil
import sqlite3
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path

import pytest

from densio_service.errors import StartupError
from densio_service.storage.protocol import FORMAT
from densio_service.storage.sqlite import WATERMARK_NAME, SqliteStorage
from densio_service.storage.watermark import read_watermark, write_watermark
from tests.folds import Recording, checkpoint_of

ENTRIES = [b"entry %d " % n * 20 for n in range(300)]


@asynccontextmanager
async def opened(folder, fold=None, fsync=False):
    storage = SqliteStorage(folder, fsync=fsync)
    async with aclosing(storage), storage.feeding(fold or Recording()):
        yield storage


def load(folder):
    async def run():
        async with opened(folder, fold := Recording()):
            return fold

    return asyncio.run(run())


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("densio*")}


def refusal(folder):
    before = files(folder)
    with pytest.raises(StartupError) as raised:
        load(folder)
    assert files(folder) == before
    return str(raised.value)


async def until_watermark(folder, sequence):
    async with asyncio.timeout(30):
        while read_watermark(folder / WATERMARK_NAME) < sequence:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def edit(folder, statement):
    with closing(sqlite3.connect(folder / "densio.db")) as db, db:
        return db.execute(statement).fetchall()


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """One folder: stopped after 10 entries, killed after all, and stopped after all."""
    root = tmp_path_factory.mktemp("originals")
    folder = root / "stopped"

    async def run():
        for entries, name in (ENTRIES[:10], "early"), (ENTRIES[10:], "killed"):
            async with opened(folder) as storage:
                for entry in entries:
                    sequence = await storage.append(entry, int)
                if name == "killed":
                    await until_watermark(folder, sequence)
                    shutil.copytree(folder, root / name)
            if name == "early":
                shutil.copytree(folder, root / name)

    asyncio.run(run())
    return root


@pytest.fixture
def killed(originals, tmp_path):
    return shutil.copytree(originals / "killed", tmp_path / "killed")


@pytest.fixture
def stopped(originals, tmp_path):
    return shutil.copytree(originals / "stopped", tmp_path / "stopped")


def test_a_copied_folder_opens_whole(killed, stopped):
    assert load(killed).entries == load(stopped).entries == ENTRIES


@pytest.mark.parametrize("place", [0, 20, 50_000, -1])
def test_a_flipped_bit_in_the_wal_is_refused_until_the_loss_is_accepted(killed, place):
    wal = bytearray((killed / "densio.db-wal").read_bytes())
    wal[place] ^= 1
    (killed / "densio.db-wal").write_bytes(wal)
    message = refusal(killed)
    assert f"had reached {len(ENTRIES)}" in message
    assert f"delete {killed / WATERMARK_NAME}" in message
    (killed / WATERMARK_NAME).unlink()
    left = load(killed).entries
    assert left == ENTRIES[: len(left)]
    assert f"ends at entry {len(left)}," in message
    assert load(killed).entries == left


def test_a_deleted_wal_or_an_older_database_is_refused(originals, killed, stopped):
    (killed / "densio.db-wal").unlink()
    shutil.copy(originals / "early" / "densio.db", stopped)
    for folder in killed, stopped:
        assert "ends at entry 10, and had reached 300" in refusal(folder)


@pytest.mark.parametrize("size", [None, 0, 1, 50, 200, 4096, 10_000])
def test_a_deleted_or_truncated_database_is_refused(killed, stopped, size):
    for folder in killed, stopped:
        path = folder / "densio.db"
        if size is None:
            path.unlink()
        else:
            path.write_bytes(path.read_bytes()[:size])
        assert "Put back a copy" in refusal(folder)


def test_an_empty_database_is_refused_even_without_a_watermark(killed):
    (killed / WATERMARK_NAME).unlink()
    (killed / "densio.db").write_bytes(b"")
    assert "missing or empty" in refusal(killed)
    (killed / "densio.db").unlink()
    assert "missing or empty" in refusal(killed)


@pytest.mark.parametrize("watermark", [None, b"", bytes(30), b"%020d 00000000\n" % 999])
def test_an_absent_or_torn_watermark_refuses_nothing_and_is_rewritten(killed, watermark):
    path = killed / WATERMARK_NAME
    path.unlink() if watermark is None else path.write_bytes(watermark)
    assert load(killed).entries == ENTRIES
    assert read_watermark(path) == len(ENTRIES)


def test_an_older_database_under_a_newer_wal_never_opens_with_less(tmp_path):
    """SQLite lays the log's pages over whatever file it finds, which can mix two states."""
    folder, rng, state, copies = tmp_path / "data", random.Random(0), {}, []

    async def run():
        async with opened(folder) as storage:
            for number in range(12):
                sequence = await storage.append(rng.randbytes(rng.choice([9, 9, 2**22])), int)
                changed = {f"s{rng.randrange(6)}": (sequence, rng.randbytes(6000))}
                state.update(changed)
                await storage.save(checkpoint_of(sequence, changed))
                copy = shutil.copytree(folder, tmp_path / str(number))
                copies.append((copy, dict(state)))

    asyncio.run(run())
    outcomes = set()
    for number, (copy, expected) in enumerate(copies):
        for older, _ in copies[max(number - 4, 0) : number]:
            mixed = shutil.copytree(copy, tmp_path / "mixed")
            shutil.copy(older / "densio.db", mixed)
            write_watermark(mixed / WATERMARK_NAME, number + 1)
            try:
                assert load(mixed).snapshots == expected
                outcomes.add("whole")
            except StartupError:
                outcomes.add("refused")
            shutil.rmtree(mixed)
    assert outcomes == {"whole", "refused"}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE log SET entry = zeroblob(9) WHERE sequence = 2", "log entry 2 is damaged"),
        ("UPDATE log SET entry = 7 WHERE sequence = 2", "log entry 2 is damaged"),
        ("DELETE FROM log WHERE sequence = 2", "log entry 2 is damaged"),
        ("INSERT INTO snapshots VALUES ('boiler', 1, 1, x'00')", "'boiler' is damaged"),
        ("UPDATE trimmed SET common = x'00'", "the fleet's events is damaged"),
        ("PRAGMA user_version = 1", "format 1, which no release"),
        ("PRAGMA user_version = 2", "format 2, which no release"),
        ("PRAGMA user_version = 99", "format 99, which is newer"),
    ],
)
def test_damage_and_unknown_formats_are_refused_by_name(stopped, statement, message):
    edit(stopped, statement)
    assert message in refusal(stopped)


def test_a_released_folder_gets_the_new_format_in_its_header_once_it_has_opened(tmp_path):
    released = Path(__file__).parents[1] / "stored" / "format_3" / "data"
    folder = shutil.copytree(released, tmp_path / "data")

    async def run():
        async with opened(folder, fold := Recording()):
            assert int.from_bytes(files(folder)["densio.db"][60:64]) == FORMAT
            return fold

    first, again = asyncio.run(run()), load(folder)
    assert vars(first) == vars(again)
    assert first.snapshots
    assert first.entries


@pytest.mark.parametrize("size", [0, 32, 5000])
@pytest.mark.parametrize("is_zeroed", [False, True])
def test_a_wal_that_a_power_cut_tore_past_the_watermark_is_no_fault(
    originals, killed, size, is_zeroed
):
    wal = (killed / "densio.db-wal").read_bytes()[:size]
    (killed / "densio.db-wal").write_bytes(bytes(size) if is_zeroed else wal)
    shutil.copy(originals / "early" / WATERMARK_NAME, killed)
    assert load(killed).entries[:10] == ENTRIES[:10]


def test_a_full_disk_is_no_reason_to_refuse_and_loses_nothing(killed):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        entries = load(killed).entries
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert entries == load(killed).entries == ENTRIES


def test_a_checkpoint_replaces_the_log_with_snapshots(stopped):
    many = {f"s{n}": (300, random.randbytes(50_000)) for n in range(50)}

    async def run():
        async with opened(stopped) as storage:
            await storage.save(checkpoint_of(200, many))
            await storage.save(checkpoint_of(298, {"s0": None}))

    asyncio.run(run())
    fold = load(stopped)
    del many["s0"]
    assert (fold.start, fold.snapshots, fold.entries) == ((298, b"global"), many, ENTRIES[298:])
    assert edit(stopped, "SELECT count(*) FROM log") == [(2,)]


def test_a_failure_in_replay_ends_the_start_and_changes_nothing(killed):
    async def run():
        async with opened(killed, Recording(fails_at=ENTRIES[5])):
            pass

    before = files(killed)
    with pytest.raises(MemoryError):
        asyncio.run(run())
    assert files(killed) == before
