"""Streams as a fold of the log: synchronous, with no I/O and no clock."""
