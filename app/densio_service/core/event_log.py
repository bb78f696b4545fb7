"""One stream's events: those that its monitor raises, and its silences."""

from typing import Any

import msgspec

import densio
from densio.arrays import Floats
from densio.online.model import Readings
from densio_service import limits
from densio_service.core.cadence import Pulse
from densio_service.core.commands import Snapshot, pack, unpack
from densio_service.schema.events import StoredEvent

FROM_THE_MONITOR = set(StoredEvent.__struct_fields__) - {"raised", "live", "cadence"}


class Incidents:
    __slots__ = ("events", "monitor", "pulse", "untold")

    def __init__(self, model: densio.OnlineModel) -> None:
        self.monitor, self.pulse = densio.Monitor(model), Pulse()
        self.events: list[StoredEvent] = []  # oldest first
        self.untold: list[StoredEvent] = []  # live ones that the fleet's list does not have yet

    def learn(
        self,
        readings: Readings,
        times: Floats,
        arrivals: Floats,
        false_events: float,
        is_load: bool = False,
    ) -> Floats:
        """Pass readings to the model, and return their tails. A load's untimed ones are history."""
        self.monitor.false_events = false_events
        tails, found = self.monitor.update(readings, times)
        for event in found:
            time, arrival = float(times[event.position]), float(arrivals[event.position])
            live = self.pulse.is_live(time, arrival) and not (is_load and time == arrival)
            fields = {name: getattr(event, name) for name in FROM_THE_MONITOR}
            self._add(StoredEvent(raised=arrival, live=live, **fields))
        return tails

    def fall_silent(self, heard: float, now: float) -> None:
        """Raise `silent`, unless it is raised already or a reading has come since `heard`."""
        pulse = self.pulse
        if pulse.heard == heard and not pulse.silent:
            pulse.silent, last = True, max(self.monitor.model.count - 1, 0)
            self._add(
                StoredEvent("silent", last, now, now, True, since_time=heard, cadence=pulse.gap)
            )

    def mark_told(self, event: StoredEvent) -> None:
        if event in self.untold:
            self.untold.remove(event)

    def _add(self, event: StoredEvent) -> None:
        self.events.append(event)
        del self.events[: -limits.STREAM_EVENTS]
        if event.live:
            self.untold.append(event)
            del self.untold[: -limits.FLEET_EVENTS]

    def stored(self) -> dict[str, Any]:
        """Its fields of a `Snapshot`."""
        return {
            "monitor_version": self.monitor.VERSION,
            "monitor": pack(self.monitor.arrays()),
            "pulse": msgspec.structs.replace(self.pulse),
            "events": self.events.copy(),
            "untold": self.untold.copy(),
        }

    @classmethod
    def restored(cls, model: densio.OnlineModel, snapshot: Snapshot) -> "Incidents":
        incidents = cls(model)
        if snapshot.monitor_version:
            incidents.monitor.restore(unpack(snapshot.monitor))
        incidents.pulse = msgspec.structs.replace(snapshot.pulse)
        incidents.events = snapshot.events[-limits.STREAM_EVENTS :]
        incidents.untold = snapshot.untold.copy()
        return incidents


def dormant(snapshot: Snapshot) -> Snapshot:
    """A copy to import elsewhere, where it raises no old alerts and learns its cadence anew."""
    return msgspec.structs.replace(snapshot, pulse=Pulse(), untold=[])
