"""A cluster's jobs in NATS: `store` is made of their `records`, a `queue`, and their files."""
