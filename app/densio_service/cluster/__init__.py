"""Replicas that share their streams and jobs through NATS JetStream.

`replica` puts the parts together. `routing` takes a write to its stream's shard, where it is
appended to the shared `storage`. docs/cluster.md says what this promises.
"""
