"""Makes a file, or a folder's list of names, survive a power cut."""

import os
import sys
from pathlib import Path

if sys.platform == "darwin":
    import fcntl

    def flush_descriptor(descriptor: int) -> None:
        """On macOS, `fsync` leaves the data in the drive's own cache."""
        fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)

else:
    flush_descriptor = os.fsync


def flush(*paths: Path) -> None:
    """Blocks until the disk has them, so call it off the event loop."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            flush_descriptor(descriptor)
        finally:
            os.close(descriptor)
