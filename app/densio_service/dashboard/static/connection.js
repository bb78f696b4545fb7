// Keeping a page fresh through outages, and saying so when it is not.

import { Problem } from "./api.js";
import { update } from "./dom.js";

const RETRY_MS = 2000;
/** A slow task rests this many times as long as it took, which bounds its load on the server. */
const REST_RATIO = 4;
const LONGEST_REST_MS = 10_000;

const troubles = new Map();

/** A function that reports a task's trouble, or with no argument that it is over. */
export function reporter(signal) {
  const report = (problem) => {
    if (problem && !signal.aborted) troubles.set(report, problem);
    else troubles.delete(report);
    showTroubles();
  };
  signal.addEventListener("abort", () => report());
  return report;
}

/** Runs `task` now, and again `seconds` after each run. Returns a function that runs it at once. */
export function keepFresh(signal, seconds, task) {
  const report = reporter(signal);
  let timer, isRunning, isWanted;

  async function run() {
    clearTimeout(timer);
    isWanted = isRunning;
    if (isRunning || signal.aborted) return;
    isRunning = true;
    const start = performance.now();
    try {
      await task();
      report();
    } catch (error) {
      complain(report, error);
    }
    isRunning = false;
    const rest = Math.min(REST_RATIO * (performance.now() - start), LONGEST_REST_MS);
    timer = setTimeout(runIfSeen, isWanted ? 0 : Math.max(1000 * seconds, rest));
  }

  const runIfSeen = () => document.hidden || run();
  document.addEventListener("visibilitychange", runIfSeen, { signal });
  run();
  return run;
}

/** What `task` gives, once it does not fail. If the signal comes first, it never settles. */
export async function untilAnswered(signal, task) {
  const report = reporter(signal);
  while (!signal.aborted) {
    try {
      const answer = await task();
      report();
      if (!signal.aborted) return answer;
    } catch (error) {
      complain(report, error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  return new Promise(() => {});
}

function complain(report, error) {
  report(error);
  if (!(error instanceof Problem)) reportError(error);
}

function showTroubles() {
  const [problem] = troubles.values();
  const [light, banner] = ["connection", "trouble"].map((id) => document.getElementById(id));
  light.className = problem ? "lost" : "live";
  update(light, problem ? "Reconnecting" : "Live");
  banner.hidden = !problem;
  update(banner, problem && `${problem.message} Trying again; what you see may be out of date.`);
}
