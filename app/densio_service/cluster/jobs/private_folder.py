"""A replica's temporary folder.

Each replica holds a lock on its own. So a folder that is not locked is that of a replica that was
killed, and the next replica to start removes it.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX = "densio-replica-"


@contextmanager
def private_folder() -> Iterator[Path]:
    for other in Path(tempfile.gettempdir()).glob(f"{PREFIX}*"):
        with suppress(OSError), _locked(other):
            shutil.rmtree(other)
    with ExitStack() as stack:
        draft = Path(tempfile.mkdtemp(prefix=f".{PREFIX}"))  # Out of others' sight until locked.
        stack.enter_context(_locked(draft))
        folder = draft.rename(draft.with_name(draft.name.removeprefix(".")))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Raises OSError if a living process has the lock."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
