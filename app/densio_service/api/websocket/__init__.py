"""WebSockets. `routes` handles the messages of a `session`, whose `outbox` sends the answers."""
