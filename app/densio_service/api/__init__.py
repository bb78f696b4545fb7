"""The HTTP and WebSocket doors. Each request passes `gate`, then reaches one thin route."""
