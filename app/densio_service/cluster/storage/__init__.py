"""The `Storage` that replicas share: `store` is made of a `log` and `snapshots`."""
