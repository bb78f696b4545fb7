"""Densio's mathematics: arrays in, distributions out."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use, so that a server which only
# follows streams never pays for importing the batch estimators.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
