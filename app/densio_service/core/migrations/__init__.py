"""All that it takes to read what older formats stored.

An old log must replay to the outcomes that its writers were told, so a rule of acceptance that has
changed lives on here, for the entries of its format. A model's own arrays carry their version, and
are upgraded by `densio.online.migrations`.
"""

import numpy as np
from msgspec.msgpack import Ext

from densio.arrays import Floats


def floats_of_format_3(stored: Ext) -> Floats:
    """Its log held a batch of small integers as int16."""
    return np.frombuffer(memoryview(stored.data), "<i2").astype(float)
