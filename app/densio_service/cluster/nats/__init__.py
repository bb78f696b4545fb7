"""What the other parts need of NATS: a connection, streams, large objects, and retries."""
