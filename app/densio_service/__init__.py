"""The Densio service: streams and jobs over HTTP and WebSocket."""
