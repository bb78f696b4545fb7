"""Replicas that share their streams and jobs through NATS JetStream.

`replica` puts the parts together. A write goes from `router` through `lanes` and, if another shard
holds its stream, `peers`. There the engine appends it to `storage`, which is a `log` and
`snapshots`. docs/cluster.md says what this promises.
"""
