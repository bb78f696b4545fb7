"""Drives the core on the event loop: all that needs I/O, a clock or a pause.

streams.py       the one way in, for commands and queries
committer.py     logs commands, and has them applied
local.py         holds this process's state, and is what the storage feeds
checkpoints.py   saves snapshots, so that the log can be trimmed
archiver.py      moves history into chunks; reader.py reads it, repeats.py checks writes by it
relearner.py     has streams learn their late readings
publisher.py     moves streams' events into the fleet's feed
watchdog.py      notices the streams that have fallen silent
"""
