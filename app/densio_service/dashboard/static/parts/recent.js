// A stream's recent readings, with the forecasts made before and after them.

import { get, streamPath } from "../api.js";

/** The quantiles that bound the bands, and the median between them. */
export const LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975];
const FAN_STEPS = [1, 2, 4, 7, 11, 15, 20];
const MAX_BANDS = 5000;

/** The server keeps no past forecasts, so we keep those that it pushes while the page is open. */
export class Bands {
  #byIndex = new Map();
  #count = 0;

  /** A forecast made after `count` readings is for the reading with that index. */
  add(forecast) {
    if (forecast.count < this.#count) this.#byIndex.clear(); // The stream has started over.
    this.#count = forecast.count;
    this.#byIndex.set(forecast.count, quantilesOf(forecast));
    if (this.#byIndex.size > MAX_BANDS) this.#byIndex.delete(this.#byIndex.keys().next().value);
  }

  of = (index) => this.#byIndex.get(index);
}

/** Readings as {time, value, index, band}, and the fan as {steps, band}. */
export async function fetchRecent(summary, limit, bands, signal) {
  const path = streamPath(summary.name);
  const hasFan = summary.kind === "numbers" && summary.count > 0;
  const forecast = async (steps) => {
    const distribution = await get(`${path}/forecast`, { steps, q: LEVELS, points: 2 }, signal);
    return { steps, band: quantilesOf(distribution) };
  };
  const [{ times, values, count }, ...fan] = await Promise.all([
    get(`${path}/observations`, { limit }, signal),
    ...(hasFan ? FAN_STEPS.map(forecast) : []),
  ]);
  // A frozen stream's history has readings that it does not count.
  const hasBands = !summary.frozen;
  let next = count - values.filter((value) => value !== null).length;
  const readings = values.map((value, place) => {
    const index = value === null ? null : next++;
    return { time: times[place], value, index, band: hasBands ? bands.of(index) : undefined };
  });
  return { readings, fan: fan.filter(({ band }) => band) };
}

const quantilesOf = (distribution) =>
  distribution.mean === null ? undefined : LEVELS.map((q) => distribution.quantiles[q]);
