"""Saves the streams that have changed, so that the storage can trim its log."""

import logging

from densio_service.core.codec import encode
from densio_service.core.saving import snapshot_of
from densio_service.errors import Problem
from densio_service.runtime.local import LocalShard
from densio_service.storage.protocol import Checkpoint, Storage, StorageUnavailableError

logger = logging.getLogger(__name__)

LOG_BYTES_PER_SNAPSHOT = 2**14
"""A checkpoint waits for the log to grow by this for each snapshot that it will take, which keeps
their part of the CPU small."""

LOG_BYTES_PER_SHARED_SNAPSHOT = 2**16
"""In a cluster snapshots cost more, and a standby makes a long replay matter less."""

EXTRA_BYTES_PER_COMMAND = 60
"""The log's size stands for the time that it takes to replay, and a command takes some itself."""


class Checkpointer:
    def __init__(self, storage: Storage, local: LocalShard, min_log_bytes: int) -> None:
        self._storage, self._local, self._min_log_bytes = storage, local, min_log_bytes
        self.failures = 0

    async def save_if_due(self) -> None:
        if self._storage.needs_checkpoint or self._is_worthwhile():
            await self.save()

    def _is_worthwhile(self) -> bool:
        storage, state = self._storage, self._local.state
        if storage.unsaved_bytes < self._min_log_bytes:
            return False
        snapshots = len(state.streams.names & state.unsaved)  # A deleted stream needs none.
        each = LOG_BYTES_PER_SHARED_SNAPSHOT if storage.is_shared else LOG_BYTES_PER_SNAPSHOT
        growth = storage.unsaved_bytes + EXTRA_BYTES_PER_COMMAND * state.unsaved_commands
        return growth >= each * snapshots

    async def save(self) -> None:
        state = self._local.state
        global_state, names = state.global_state(), [*state.streams.names, *state.assets.held]
        changed, state.unsaved, state.unsaved_commands = state.unsaved, set(), 0
        try:
            checkpoint = Checkpoint(state.sequence, global_state, changed, names, self._snapshot)
            await self._storage.save(checkpoint)
            changed = set()
        except (StorageUnavailableError, Problem) as error:
            logger.error("Cannot save snapshots, so the log stays. %s", error)
            self.failures += 1
        finally:
            state.unsaved |= changed  # If this failed, the next must save them before it trims.

    async def _snapshot(self, name: str) -> tuple[int, bytes] | None:
        if asset := self._local.state.assets.held.get(name):
            return asset.sequence, encode(asset.snapshot())
        stream = await self._local.flushed(name)
        return None if stream is None else (stream.sequence, encode(snapshot_of(stream)))
