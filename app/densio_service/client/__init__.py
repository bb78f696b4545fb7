"""The Python client. docs/client.md is its manual.

Each operation is written once, as a generator that yields the calls and pauses that it needs and
is sent the responses. `base` lists them as methods, and `blocking` and `asynchronous` only carry
out the calls and pauses, each in its own way.
"""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, so `Client` needs no asyncio.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
