"""What can be asked of assets. A query's `stream` is the asset's address."""

import asyncio
from contextlib import suppress
from copy import deepcopy

import msgspec
from msgspec.structs import asdict

import densio
from densio.arrays import Floats
from densio_service.asset_names import name_of
from densio_service.core.assets import Asset, portable
from densio_service.core.messages import Wording
from densio_service.core.reports import describe_event
from densio_service.core.snapshot import AssetProgress, AssetSnapshot, Sources
from densio_service.distributions import GridOptions, describe
from densio_service.errors import Problem
from densio_service.runtime.assets.alignment import align
from densio_service.runtime.queries import Query, Source, StreamQuery
from densio_service.scheduling import one_by_one
from densio_service.schema.assets import AssetStatus, AssetSummary, AssetView, Dependence, Sensor
from densio_service.schema.events import Event, StreamEvents
from densio_service.schema.views import EvaluatedDistribution

LEVELS = 0.5, 0.025, 0.975


class Feed(StreamQuery[None], frozen=True):
    """Is answered once the asset has learned all the rows that are complete."""

    async def answer(self, source: Source) -> None:
        await source.feeder.feed([self.stream])


class ListAssets(Query[list[AssetSummary]], frozen=True):
    async def answer(self, source: Source) -> list[AssetSummary]:
        state = source.local.state
        own = one_by_one(filter(state.shard.holds, state.assets.declarations))
        return [_summarise(source, a) async for a in own if a in state.assets.declarations]


class ShowAsset(StreamQuery[bytes], frozen=True):
    async def answer(self, source: Source) -> bytes:
        asset = source.local.state.assets[self.stream]
        summary = _summarise(source, self.stream)
        return await asyncio.to_thread(_render, summary, asset.progress, deepcopy(asset.network))


class Expect(StreamQuery[EvaluatedDistribution], frozen=True):
    member: str
    grid: GridOptions

    async def answer(self, source: Source) -> EvaluatedDistribution:
        asset = source.local.state.assets[self.stream]
        if self.member not in asset.progress.members:
            raise Problem(404, f"stream: {self.member!r} is not one of the asset's `members`.")
        try:
            expected = asset.network.expected(asset.progress.members.index(self.member))
        except densio.NoReadingsError:
            raise Problem(409, f"The asset has not learned {self.member!r} yet.") from None
        return describe(expected, self.grid)


class ReadAssetEvents(StreamQuery[StreamEvents], frozen=True):
    async def answer(self, source: Source) -> StreamEvents:
        return StreamEvents(_events(self.stream, source.local.state.assets[self.stream], 0))


class ExportAsset(StreamQuery[AssetSnapshot], frozen=True):
    async def answer(self, source: Source) -> AssetSnapshot:
        return portable(source.local.state.assets[self.stream].snapshot())


class Recent(msgspec.Struct, array_like=True):
    members: list[str]
    times: Floats
    values: Floats
    """Row by row."""
    sources: Sources | None


class ReadRecentRows(StreamQuery[Recent], frozen=True):
    most: int

    async def answer(self, source: Source) -> Recent:
        asset = source.local.state.assets[self.stream]
        found = await source.feeder.read([self.stream], self.most, anew=True)
        if len(members := found[self.stream][1]) < 2:
            raise Problem(409, "The asset has fewer than two members with readings.")
        times, values = await asyncio.to_thread(align, members, AssetProgress())
        end = times.searchsorted(asset.progress.watermark, "right")
        rows, names = slice(max(end - self.most, 0), end), [member.name for member in members]
        sources = asset.sources if names == asset.progress.members else None
        return Recent(names, times[rows], values[rows].ravel(), sources)


def _summarise(source: Source, address: str) -> AssetSummary:
    assets, name, now = source.local.state.assets, name_of(address), source.now()
    asset, declaration = assets[address], assets.declarations[address]
    members, watermark = asset.progress.members, asset.progress.watermark
    status: AssetStatus = "normal" if asset.network.watching else "warming_up"
    covers = now.schedule.covers
    if asset.incident:
        status = "outlier" if asset.incident.latest.kind == "outlier" else "shift"
    elif covers(name, now.arrival) or all(covers(m, now.arrival) for m in members or [name]):
        status = "maintenance"
    elif not declaration.sensitivity(now.false_events):
        status = "unwatched"
    return AssetSummary(
        name=name,
        declaration=declaration.given(),
        members=members,
        left_out=source.feeder.left_out.get(address, 0),
        count=asset.network.count,
        time=watermark if asset.network.count else None,
        surprise=asset.network.surprise,
        status=status,
        severity=asset.incident.severity if asset.incident else None,
        last_event=next(iter(_events(address, asset, -1)), None),
    )


def _events(address: str, asset: Asset, start: int) -> list[Event]:
    wording = Wording(None, asset.timezone)
    return [describe_event(address, event, wording) for event in asset.events[start:]]


def _render(summary: AssetSummary, progress: AssetProgress, network: densio.Network) -> bytes:
    members, dependences = progress.members, []
    with suppress(densio.NoReadingsError):
        for sensor, on, lag, strength in network.dependencies():
            dependences.append(Dependence(members[sensor], members[on], lag, strength))
    sensors = [_sensor(progress, network, column) for column in range(len(members))]
    view = AssetView(**asdict(summary), sensors=sensors, dependences=dependences)
    return msgspec.json.encode(view)


def _sensor(progress: AssetProgress, network: densio.Network, column: int) -> Sensor:
    value = progress.last_row[column] if progress.last_row else None
    sensor = Sensor(progress.members[column], progress.units[column], value)
    with suppress(densio.NoReadingsError):
        sensor.expected, sensor.low, sensor.high = network.expected(column).ppf(LEVELS).tolist()
    return sensor
