"""Below ASGI: uvicorn's connections, with limits on slow and large clients, and shorter ways."""
