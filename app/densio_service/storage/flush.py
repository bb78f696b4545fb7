"""Makes a file, or a folder's list of names, survive a power cut."""

import errno
import os
import sys
from pathlib import Path


def flush(*paths: Path) -> None:
    """Blocks until the disk has them, so call it off the event loop."""
    for path in paths:
        if sys.platform == "win32" and path.is_dir():
            continue  # Windows cannot open a folder as a file.
        descriptor = os.open(path, os.O_RDWR if sys.platform == "win32" else os.O_RDONLY)
        try:
            if sys.platform == "darwin":  # There, fsync leaves the data in the drive's own cache.
                import fcntl

                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            else:
                os.fsync(descriptor)
        except OSError as error:
            if not (error.errno == errno.EINVAL and path.is_dir()):  # Not all file systems can.
                raise
        finally:
            os.close(descriptor)
