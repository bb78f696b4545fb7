"""Streams as a fold of the log. It is synchronous, with no I/O and no clock.

A command is logged first and applied after, and all that applying it depends on, its time of
arrival included, is in the log. So serving, replay and replicas run the same code and reach the
same state. A command depends on no stream but its own, so streams can be saved, loaded and spread
over shards one by one.

    state.py        applies an entry of the log
registry.py     applies each of its commands to a stream
stream.py       screens the readings (screening.py, timeline.py, kinds.py, idempotency.py)
history.py      keeps those that pass, until they are stored (chunks.py, compaction.py)
learner.py      gives those that are not late to the model and its monitor
saving.py       makes a stream's snapshot, and restores it; migrations/ reads older formats
"""
