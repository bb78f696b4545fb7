"""The made-up plant of `densio demo`: what each of its sensors reads at each second.

Second 0 is when the demo starts. Before it all is calm, and after it the same faults recur
every five minutes.
"""

import enum
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

PREFIX = "simulated/"
ASSETS = ("compressor",)
DECLARATIONS: dict[str, dict[str, object]] = {
    "cold-store/": {"unit": "°C", "limits": [None, -15]},
    "boiler/temperature": {"unit": "°C", "limits": [None, 78]},
    "boiler/pressure": {"unit": "bar"},
    "boiler/flue-gas": {"unit": "°C", "limits": [None, 150]},
    "compressor/current": {"unit": "A"},
    "compressor/flow": {"unit": "m³/h"},
    "compressor/pressure": {"unit": "bar"},
    "compressor/temperature": {"unit": "°C"},
    "compressor/vibration": {"unit": "mm/s"},
    "roof/humidity": {"unit": "%"},
    "roof/wind": {"unit": "m/s"},
}
"""By the start of the sensors' names."""
CYCLE_SECONDS = 300
SEED = 3
"""A seed whose calm history raises no event by chance."""

State = TypeVar("State")


class Off(enum.Enum):
    """In place of a reading: the sensor sends nothing at all."""

    LINE = enum.auto()


Reading = float | str | None
Sensor = Callable[[int], Reading | Off]


class Plant:
    def __init__(self) -> None:
        rng = np.random.default_rng(SEED)
        self._sensors = _cold_store(rng) | _boiler(rng) | _pumps(rng) | _packing(rng) | _roof(rng)
        self._sensors |= _compressor(np.random.default_rng(SEED))

    def read(self, second: int) -> dict[str, Reading]:
        """Each sensor's next reading, by the name of its stream.

        >>> Plant().read(0)["simulated/packing/state"]
        'running'
        """
        readings = {PREFIX + name: sensor(second) for name, sensor in self._sensors.items()}
        return {
            name: round(reading, 3) if isinstance(reading, float) else reading
            for name, reading in readings.items()
            if not isinstance(reading, Off)
        }


def _cold_store(rng: np.random.Generator) -> dict[str, Sensor]:
    """Twelve freezers lose their cooling together."""

    def freezer() -> Sensor:
        setting, noise = rng.uniform(-21, -18), _noise(rng, memory=0.3)
        return lambda t: setting + 0.25 * next(noise) + 0.9 * _during(t, 5, 160)

    return {f"cold-store/freezer-{number:02}": freezer() for number in range(1, 13)}


def _boiler(rng: np.random.Generator) -> dict[str, Sensor]:
    """The temperature cycles, it and the pressure spike, and the flue's probe drifts."""
    heat, pressure, flue = (_noise(rng, memory) for memory in (0.5, 0.6, 0.8))

    def cycle(t: int) -> float:
        return 3 * math.sin(math.tau * t / 40)

    def drift(t: int) -> float:
        return 12 * math.sin(math.pi * max(t, 0) / CYCLE_SECONDS) ** 2

    return {
        "boiler/temperature": lambda t: 72 + cycle(t) + 0.4 * next(heat) + 5 * _during(t, 70, 71),
        "boiler/pressure": lambda t: 2.4 + 0.03 * next(pressure) + 0.4 * _during(t, 20, 21),
        "boiler/flue-gas": lambda t: 140 + drift(t) + 0.7 * next(flue),
    }


def _pumps(rng: np.random.Generator) -> dict[str, Sensor]:
    """Each switches between two speeds. One's bearing wears, and another's ammeter fails."""

    def pump(number: int) -> dict[str, Sensor]:
        speed = _switching(rng, [31.0, 38.0], [[0.95, 0.05], [0.03, 0.97]])
        shaking, load = _noise(rng, memory=0.2), _noise(rng, memory=0.9)

        def vibration(t: int) -> float:
            is_worn = number == 2 and _during(t, 25, 200)
            return 4.5 + (0.9 if is_worn else 0.2) * next(shaking)

        def current(t: int) -> float | None:
            return None if number == 3 and _during(t, 60, 90) else 11 + 0.4 * next(load)

        return {
            f"pump-{number}/flow": lambda _: next(speed) + rng.normal(0, 0.9),
            f"pump-{number}/vibration": vibration,
            f"pump-{number}/current": current,
        }

    return {name: sensor for number in range(1, 5) for name, sensor in pump(number).items()}


def _compressor(rng: np.random.Generator) -> dict[str, Sensor]:
    """Five sensors mix its load, the weather and a ripple. Then a leak takes some of the pressure,
    which stays within its usual range."""
    load, weather = _noise(rng, memory=0.9), _noise(rng, memory=0.97)

    @functools.lru_cache(maxsize=1)
    def causes(t: int) -> tuple[float, float, float]:
        return math.tanh(next(load)), next(weather), math.sin(math.tau * t / 11)

    def sensor(level: float, weights: tuple[float, ...], noise: float, leak: float = 0) -> Sensor:
        def read(t: int) -> float:
            usual = level + float(np.dot(weights, causes(t))) + rng.normal(0, noise)
            return usual - leak * _during(t, 35, 95)

        return read

    return {
        "compressor/current": sensor(42, (9, 0.4, 0.5), noise=0.15),
        "compressor/flow": sensor(310, (80, -3, 1), noise=1.5),
        "compressor/pressure": sensor(7.4, (0.6, 0, 0.05), noise=0.012, leak=0.2),
        "compressor/temperature": sensor(78, (4, 2.5, 0), noise=0.1),
        "compressor/vibration": sensor(2.8, (0.3, 0, 0.25), noise=0.02),
    }


def _packing(rng: np.random.Generator) -> dict[str, Sensor]:
    """Labels, counts, and a scale that is plugged in only after the start."""
    state = _switching(
        rng,
        ["running", "starved", "jammed", "cleaning"],
        [[0.88, 0.07, 0.05, 0], [0.3, 0.7, 0, 0], [0.05, 0, 0.7, 0.25], [0.2, 0, 0, 0.8]],
    )
    door = _switching(rng, ["shut", "open"], [[0.95, 0.05], [0.25, 0.75]])
    return {
        "packing/state": lambda _: next(state),
        "packing/door": lambda _: next(door),
        "packing/rejects": lambda t: int(rng.poisson(9 if _during(t, 45, 150) else 2)),
        "packing/new-scale": lambda t: rng.normal(500, 2) if t >= 0 else Off.LINE,
    }


def _roof(rng: np.random.Generator) -> dict[str, Sensor]:
    """Rain is mostly exactly 0, and the anemometer's radio drops out."""
    damp = _noise(rng, memory=0.98)
    return {
        "roof/rain": lambda _: 3 * rng.beta(2, 3) if rng.random() < 0.3 else 0,
        "roof/humidity": lambda _: 61 + 4 * next(damp),
        "roof/wind": lambda t: Off.LINE if _during(t, 12, 100) else 5 * rng.weibull(2),
    }


def _during(second: int, start: int, end: int) -> bool:
    return second >= 0 and start <= second % CYCLE_SECONDS < end


def _noise(rng: np.random.Generator, memory: float) -> Iterator[float]:
    """AR(1) with unit variance: x′ = memory · x + √(1 − memory²) · ε."""
    x = rng.normal()
    while True:
        yield x
        x = memory * x + math.sqrt(1 - memory**2) * rng.normal()


def _switching(
    rng: np.random.Generator, states: Sequence[State], matrix: list[list[float]]
) -> Iterator[State]:
    """A Markov chain, from the first of its states."""
    now = 0
    while True:
        yield states[now]
        now = rng.choice(len(states), p=matrix[now])
