"""The default online model. `network.py` explains how its parts fit together."""

from densio.online.adaptive.model import Adaptive

__all__ = ["Adaptive"]
