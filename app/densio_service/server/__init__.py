"""Runs the ASGI app on uvicorn. All that depends on uvicorn's or websockets' internals is here."""
