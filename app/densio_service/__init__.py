"""The Densio service, with streams and jobs over HTTP and WebSocket, and its Python client."""

import lazy_loader

# The public names are in __init__.pyi. They load on first use, since the server needs none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
