"""Drives the core: commits to the log, checkpoints, queries, and all that needs a clock."""
