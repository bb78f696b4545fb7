"""What it takes to use a storage without the rest of the service."""

from densio_service.storage.protocol import Checkpoint


class Recording:
    """A `Fold` that keeps all that it is fed. It runs out of memory at the entry `fails_at`."""

    def __init__(self, fails_at=None):
        self.fails_at = fails_at

    def begin(self, sequence, global_state):
        self.start, self.snapshots, self.entries = (sequence, global_state), {}, []

    def restore(self, name, sequence, snapshot):
        self.snapshots[name] = sequence, snapshot

    def replay(self, sequence, data):
        if data == self.fails_at:
            raise MemoryError
        self.entries.append(data)


def checkpoint_of(sequence, snapshots):
    async def snapshot(name):
        return snapshots[name]

    return Checkpoint(sequence, b"global", set(snapshots), list(snapshots), snapshot)
