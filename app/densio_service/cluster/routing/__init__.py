"""Passes each command and query to a replica of the shard that holds its stream."""
