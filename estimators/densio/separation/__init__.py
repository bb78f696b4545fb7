"""Blind source separation: find the outputs of least mutual information.

`pipeline` tells the whole story; each other module is one of its steps.
"""

from densio.separation.pipeline import separate
from densio.separation.recording import MAX_CHANNELS, MAX_VALUES, check_shape
from densio.separation.result import Separation

__all__ = ["MAX_CHANNELS", "MAX_VALUES", "Separation", "check_shape", "separate"]
