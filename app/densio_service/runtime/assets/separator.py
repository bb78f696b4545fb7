"""Live separation: an asset's independent sources, refreshed in a thread when asked for."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import densio
from densio.separation import MAX_WINDOW
from densio_service.asset_names import name_of
from densio_service.core.commands import KeepSources
from densio_service.core.snapshot import Sources
from densio_service.errors import Problem
from densio_service.runtime.assets.queries import ReadRecentRows, Recent
from densio_service.runtime.streams import Streams
from densio_service.schema.assets import SourcesView

SOURCE_ROWS = 500
"""In an answer, by default."""

REFRESH_SECONDS = 5.0

REST_PER_CPU_SECOND = 10
"""A large asset is refreshed less often."""


class Separator:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._thread = ThreadPoolExecutor(1)  # its own, so that uploads and queries do not wait
        self._refreshing: dict[str, asyncio.Future[Sources]] = {}

    async def view(self, address: str, rows: int) -> SourcesView:
        recent = await self._streams.peek(ReadRecentRows(address, max(rows, 1)))
        sources = recent.sources
        if sources is None or _is_stale(sources, recent):
            if address not in self._refreshing:
                refresh = self._refreshing[address] = asyncio.ensure_future(self._refresh(address))
                refresh.add_done_callback(lambda _: self._refreshing.pop(address))
            sources = await asyncio.shield(self._refreshing[address])
        return await asyncio.to_thread(_describe, address, sources, recent, rows)

    async def _refresh(self, address: str) -> Sources:
        """The result is logged, so that the sources keep their places on every replica."""
        recent = await self._streams.peek(ReadRecentRows(address, MAX_WINDOW))
        sources = await asyncio.wrap_future(self._thread.submit(_separate, recent))
        await self._streams.submit([KeepSources(address, recent.members, sources)])
        return sources


def _is_stale(sources: Sources, recent: Recent) -> bool:
    has_moved = len(recent.times) and recent.times[-1] != sources.until
    rest = max(REFRESH_SECONDS, REST_PER_CPU_SECOND * sources.seconds)
    return bool(has_moved and abs(time.time() - sources.refreshed) >= rest)


def _separate(recent: Recent) -> Sources:
    previous = densio.Separation.from_json(recent.sources.separation) if recent.sources else None
    rows, start = recent.values.reshape(-1, len(recent.members)), time.thread_time()
    try:
        found = densio.separate_recent(rows, previous, channels=recent.members)
    except ValueError as error:
        raise Problem(409, f"The asset's rows cannot be separated yet. {error}") from None
    seconds = time.thread_time() - start if previous else 0.0  # The first may have compiled.
    return Sources(
        found.to_json(), len(found.sources), recent.times[-1].item(), time.time(), seconds
    )


def _describe(address: str, sources: Sources, recent: Recent, rows: int) -> SourcesView:
    found = densio.Separation.from_json(sources.separation)
    if list(found.channels or ()) != recent.members:
        raise Problem(409, "The asset's members have just changed. Ask again.")
    values = recent.values.reshape(-1, len(recent.members))[:rows]
    return SourcesView(
        asset=name_of(address),
        channels=recent.members,
        refreshed=sources.refreshed,
        window=sources.window,
        converged=found.converged,
        notes=found.notes,
        mixing=found.mixing.tolist(),
        unmixing=found.unmixing.tolist(),
        mean=found.mean.tolist(),
        times=recent.times[: len(values)].tolist(),
        sources=found.transform(values).tolist() if len(values) else [],
    )
