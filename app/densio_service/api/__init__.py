"""The HTTP and WebSocket routes. Each request passes `middleware`, then reaches one thin route."""
