"""Programs that some tests run. `.ci/run` installs them, so there a missing one is a failure."""

import os
import shutil
import sys
from pathlib import Path

import pytest


def program(name):
    """Its path, in the virtual environment or on PATH."""
    folders = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return shutil.which(name, path=folders) or stop(f"{name} is not installed")
