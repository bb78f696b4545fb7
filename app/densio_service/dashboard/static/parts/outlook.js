// A stream's forecast for a chosen time ahead, and the chance that it crosses a limit by then.

import { get, nullIf, streamPath } from "../api.js";
import { h, update } from "../dom.js";
import { counted, DAY, duration, HOUR, MINUTE, percent, reading, WEEK } from "../format.js";
import { controls, numberIn, numberInput } from "./basics.js";

/** The quantiles that bound the bands, and the median between them. */
export const LEVELS = [0.025, 0.25, 0.5, 0.75, 0.975];
const TIMES_AHEAD = [MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 30 * DAY];
const READINGS_AHEAD = [10, 50, 200, 1000];
const [USUAL_STEPS, MAX_STEPS] = [100, 3000];

/** A stream's own declaration wins over its prefix's. */
export const declared = ({ defaults, declaration }) => ({ ...defaults, ...declaration });

export const limitsOf = (summary) => declared(summary).limits ?? [null, null];

/** In the URL, `ahead` is in seconds or else in readings, and `level` stands in for the limits. */
export function outlook(query, change) {
  const ahead = h("select", { onchange: () => change({ ahead: ahead.value }) });
  const level = numberInput({
    value: query.level,
    onchange: () => change({ level: numberIn(level) }),
  });
  const chance = h("p", { class: "chance" });
  const label = (text, control) => h("label", { class: "choice" }, text, control);
  const element = controls(
    label("Forecast for", ahead),
    label("Chance of crossing", level),
    chance,
  );

  /** The path and its limits, or null if the stream has none. */
  async function fetch(summary, signal) {
    const { cadence, unit, value } = summary;
    const stepsOf = (length) => Math.max(Math.round(length / (cadence ?? 1)), 1);
    const offered = cadence
      ? TIMES_AHEAD.filter((t) => t >= cadence && stepsOf(t) <= MAX_STEPS)
      : [];
    const lengths = offered.length
      ? offered
      : READINGS_AHEAD.map((steps) => steps * (cadence ?? 1));
    const usual = lengths.findLast((length) => stepsOf(length) <= USUAL_STEPS) ?? lengths[0];
    const length = lengths.includes(Number(query.ahead)) ? Number(query.ahead) : usual;
    const name = (length) =>
      offered.length ? duration(length) : counted(stepsOf(length), "reading");
    update(
      ahead,
      lengths.map((value) => h("option", { value }, name(value))),
    );
    if (ahead.value !== String(length)) ahead.value = length;

    const typed = Number(query.level);
    const limits =
      typed < value ? [typed, null] : typed >= value ? [null, typed] : limitsOf(summary);
    const options = { steps: stepsOf(length), q: LEVELS, below: limits[0], above: limits[1] };
    const path = await get(`${streamPath(summary.name)}/path`, options, signal).catch(
      nullIf(409, 422),
    );
    const sides = limits.flatMap((limit, side) =>
      limit === null ? [] : `${side ? "above" : "below"} ${reading(limit, unit)}`,
    );
    level.placeholder = limitsOf(summary).some(Number.isFinite) ? "its limits" : "a value";
    update(
      chance,
      path?.crossing && [
        h("strong", {}, percent(path.crossing.at(-1))),
        ` that it reads ${sides.join(" or ")} within ${name(length)} of its latest reading`,
      ],
    );
    return path && { ...path, limits };
  }

  return { element, fetch };
}
