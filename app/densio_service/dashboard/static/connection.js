// Polling and retrying through outages, and the banner that shows one.

import { Problem } from "./api.js";
import { update } from "./dom.js";

const RETRY_MS = 2000;
/** A slow task pauses for this multiple of its duration, which bounds its load on the server. */
const PAUSE_RATIO = 4;
const MAX_PAUSE_MS = 10_000;

const failures = new Map();

/** A function that reports a task's failure, or with no argument that it is over. */
function reporter(signal) {
  const report = (problem) => {
    if (problem && !signal.aborted) failures.set(report, problem);
    else failures.delete(report);
    showFailures();
  };
  signal.addEventListener("abort", () => report());
  return report;
}

/** Runs `task` now, and again `seconds` after each run. Returns a function that runs it at once. */
export function poll(signal, seconds, task) {
  const report = reporter(signal);
  let timer, isRunning, isRequested;

  async function run() {
    clearTimeout(timer);
    isRequested = isRunning;
    if (isRunning || signal.aborted) return;
    isRunning = true;
    const start = performance.now();
    try {
      await task();
      report();
    } catch (error) {
      reportFailure(report, error);
    }
    isRunning = false;
    const pause = Math.min(PAUSE_RATIO * (performance.now() - start), MAX_PAUSE_MS);
    timer = setTimeout(runIfVisible, isRequested ? 0 : Math.max(1000 * seconds, pause));
  }

  const runIfVisible = () => document.hidden || run();
  document.addEventListener("visibilitychange", runIfVisible, { signal });
  run();
  return run;
}

/** What `task` gives, once it does not fail. If the signal comes first, it never settles. */
export async function retryUntilDone(signal, task) {
  const report = reporter(signal);
  while (!signal.aborted) {
    try {
      const answer = await task();
      report();
      if (!signal.aborted) return answer;
    } catch (error) {
      reportFailure(report, error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
  return new Promise(() => {});
}

function reportFailure(report, error) {
  report(error);
  if (!(error instanceof Problem)) reportError(error);
}

function showFailures() {
  const [problem] = failures.values();
  const [light, banner] = ["connection", "trouble"].map((id) => document.getElementById(id));
  if (!problem && !banner.hidden) {
    for (const stale of document.querySelectorAll(".notice.outage")) stale.remove();
  }
  light.className = problem ? "lost" : "live";
  update(light, problem ? "Reconnecting" : "Live");
  banner.hidden = !problem;
  update(banner, problem && `${problem.message} Trying again; what you see may be out of date.`);
}
