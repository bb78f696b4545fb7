// A page's subscriptions, on a WebSocket that opens again whenever it is lost.

import { Problem } from "./api.js";
import { reporter } from "./connection.js";
import { token } from "./token.js";

const FIRST_PAUSE_MS = 500;
const MAX_PAUSE_MS = 5000;
/** A network can drop a socket unnoticed, so a message that gets an answer is sent regularly. */
const HEARTBEAT_MS = 10_000;

/** `subscriptions` is called for each new socket, so that it can say where to resume. */
export function subscribe(signal, subscriptions, onMessage) {
  const report = reporter(signal);
  let pause = FIRST_PAUSE_MS;

  function connect() {
    if (signal.aborted) return;
    const socket = new WebSocket(new URL("v1/ws", location.href.replace(/^http/, "ws")));
    const send = (message) => socket.send(JSON.stringify(message));
    const authenticate = () => send({ type: "auth", token: token.get() });
    let hasAnswered = true;

    const heartbeat = setInterval(() => {
      if (!hasAnswered) return retry(lost());
      hasAnswered = false;
      if (socket.readyState === WebSocket.OPEN) authenticate();
    }, HEARTBEAT_MS);

    function close() {
      clearInterval(heartbeat);
      signal.removeEventListener("abort", close);
      socket.onopen = socket.onmessage = socket.onclose = null;
      socket.close();
    }

    function retry(problem) {
      close();
      if (problem.status === 401) return token.set("");
      report(problem);
      setTimeout(connect, pause * (0.5 + Math.random() / 2));
      pause = Math.min(2 * pause, MAX_PAUSE_MS);
    }

    signal.addEventListener("abort", close);
    socket.onclose = () => retry(lost());
    socket.onopen = () => {
      authenticate();
      for (const subscription of subscriptions()) send({ type: "subscribe", ...subscription });
    };
    socket.onmessage = ({ data }) => {
      hasAnswered = true;
      const message = JSON.parse(data);
      if (message.type === "error") return retry(new Problem(message.status, message.detail));
      if (message.type === "subscribed") {
        pause = FIRST_PAUSE_MS;
        report();
      }
      onMessage(message);
    };
  }

  connect();
}

const lost = () => new Problem(0, "The live connection is lost.");
