"""A stream's last readings and the band of those to come."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self
from zoneinfo import ZoneInfo

import numpy as np
from rich.text import Text

from densio.arrays import Floats
from densio_service import limits
from densio_service.cli import charts
from densio_service.cli.terminal import counted, out
from densio_service.client import Client, StreamPath, Summary
from densio_service.readings import without
from densio_service.timezones import UTC

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
ROWS = 14


@dataclass(frozen=True)
class Band:
    """Positions are Unix times or, if `zone` is None, readings after the newest."""

    past: Floats
    readings: Floats
    ahead: Floats
    quantiles: Floats
    """A row for each of the LEVELS."""
    zone: ZoneInfo | None

    @classmethod
    def fetch(cls, client: Client, summary: Summary, path: StreamPath) -> Self:
        """It looks back as far as the path looks ahead."""
        declared = summary.defaults | summary.declaration
        count = min(int(path.steps[-1]) + 1, limits.OBSERVATIONS)
        times, values = client.recent(summary.name, count)
        values = without([*summary.codes, *declared.get("missing", ())], values)
        quantiles = np.array([path.quantiles[level] for level in LEVELS])
        if turn := declared.get("wraps"):  # A band around north lies on both sides of 0.
            values -= turn * np.rint((values - quantiles[len(LEVELS) // 2, 0]) / turn)
        if path.times is None:
            return cls(np.arange(1.0 - len(values), 1), values, path.steps, quantiles, None)
        is_shown = times >= times[-1] - (path.times[-1] - times[-1])
        zone = ZoneInfo(declared.get("timezone", UTC))
        return cls(times[is_shown], values[is_shown], path.times, quantiles, zone)

    def moment(self, position: float) -> datetime:
        epoch = datetime.fromtimestamp(0, ZoneInfo(UTC))
        return (epoch + timedelta(seconds=position)).astimezone(self.zone)

    def label(self, position: float) -> str:
        if self.zone is None:
            side = "ahead" if position > 0 else "back"
            return f"{counted(abs(int(position)), 'reading')} {side}" if position else "newest"
        is_short = self.ahead[-1] - self.past[0] < 3600
        return self.moment(position).strftime(f"%a %d %b %H:%M{':%S' * bool(is_short)} %Z")


def draw(band: Band) -> Text:
    """In characters: the readings as dots, and the band shaded."""
    dot, outer, inner, median = "*.:#" if out.options.ascii_only else "•░▒█"
    shown = np.append(band.readings, band.quantiles)
    low, high = float(np.nanmin(shown)), float(np.nanmax(shown))
    step = (high - low) / (ROWS - 1) or 1.0
    ticks = {row: charts.rounded(low + row * step, step) for row in (0, ROWS // 2, ROWS - 1)}
    margin = max(map(len, ticks.values())) + 1
    width = min(out.width, charts.MAX_WIDTH) - margin
    positions = np.linspace(band.past[0], band.ahead[-1], width)

    def rows_of(values: Floats) -> Floats:
        return np.rint((values - low) / step)

    cells = np.full((ROWS, width), " ")
    edges = rows_of(np.array([np.interp(positions, band.ahead, q) for q in band.quantiles]))
    rows, is_ahead = np.arange(ROWS)[:, None], positions > band.past[-1]
    for depth, shade in enumerate((outer, inner, median)):
        cells[(edges[depth] <= rows) & (rows <= edges[-1 - depth]) & is_ahead] = shade
    known = ~np.isnan(band.readings)
    columns = np.interp(band.past[known], positions, np.arange(width))
    cells[rows_of(band.readings[known]).astype(int), columns.astype(int)] = dot

    lines = [
        Text.assemble(f"{ticks.get(row, '')} ".rjust(margin), ("".join(line), charts.COLOUR))
        for row, line in reversed(list(enumerate(cells)))
    ]
    first, last = band.label(band.past[0]), band.label(band.ahead[-1])
    key = f"{dot} readings  {median} median  {inner} 50%  {outer} 90%"
    axis = " " * margin + first + " " * max(width - len(first) - len(last), 2) + last
    return Text("\n").join([*lines, Text(axis), Text(" " * margin + key, "dim")])
