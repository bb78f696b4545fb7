// Requests to the HTTP API. All that goes wrong with one is thrown as a Problem.

import { authorization, token } from "./token.js";

const TIMEOUT_MS = 20_000;
const NO_ANSWER = 0;
const OUTAGES = [NO_ANSWER, 502, 503, 504];

export class Problem extends Error {
  constructor(status, detail) {
    const silence = "The server did not answer.";
    super(detail ?? (status ? `The server answered with status ${status}.` : silence));
    this.status = status;
    this.isOutage = OUTAGES.includes(status);
  }
}

export const streamPath = (name) => `v1/streams/${encodeURIComponent(name)}`;

export const assetPath = (name) => `v1/assets/${encodeURIComponent(name)}`;

/** "writer", "reader" or "anonymous". */
export const roleOf = (secret, signal) => get("dashboard/role", {}, signal, authorization(secret));

export async function get(path, query, signal, headers = authorization()) {
  const deadline = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
  const response = await request(path, query, { signal: deadline, headers });
  return response.json().catch(unanswered);
}

/** For `catch`: a refusal with one of these statuses gives null. */
export const nullIf =
  (...statuses) =>
  (problem) =>
    statuses.includes(problem.status) ? null : Promise.reject(problem);

export function send(method, path, body) {
  const headers = { ...authorization(), "content-type": "application/json" };
  return request(path, {}, { method, headers, body: JSON.stringify(body) });
}

export async function request(path, query = {}, options = {}) {
  const url = withQuery(path, query);
  const response = await fetch(url, { headers: authorization(), ...options }).catch(unanswered);
  if (!response.ok) throw refusal(path, response.status, await response.json().catch(() => null));
  return response;
}

/** Posts a file. Unlike fetch, XMLHttpRequest tells how much has been sent. */
export function upload(path, query, file, signal, onProgress = () => {}) {
  return new Promise((resolve, reject) => {
    const post = new XMLHttpRequest();
    post.open("POST", withQuery(path, query));
    post.responseType = "json";
    for (const header of Object.entries(authorization())) post.setRequestHeader(...header);
    post.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    post.onloadend = () =>
      post.status < 300 && post.response
        ? resolve(post.response)
        : reject(refusal(path, post.status, post.response));
    signal.addEventListener("abort", () => post.abort());
    // A slice has no media type, so the server goes by the content and not the browser's guess.
    post.send(file.slice());
  });
}

/** An option that is null or undefined is left out. */
export function withQuery(path, query) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

function refusal(path, status, body) {
  // That brings up the sign-in page, which asks for the role: a proxy's 401 must not make it loop.
  if (status === 401 && path.startsWith("v1/")) token.set("");
  return new Problem(status, body?.detail);
}

function unanswered() {
  throw new Problem(NO_ANSWER);
}
