"""WebSockets: `routes` reads the messages of a `session`, which sends `answers` and `pushes`."""
