"""What an engineer would write without Densio: River's histogram in memory, behind FastAPI."""

from collections import defaultdict

from fastapi import FastAPI
from pydantic import BaseModel
from river import sketch

app = FastAPI()
histograms = defaultdict(sketch.Histogram)


class Readings(BaseModel):
    value: float | None = None
    values: list[float] = []


@app.post("/v1/streams/{name}/observations")
async def observe(name: str, readings: Readings):
    histogram = histograms[name]
    values = readings.values if readings.value is None else [readings.value]
    for value in values:
        histogram.update(value)
    return {"accepted": len(values)}
