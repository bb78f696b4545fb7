// A page's subscriptions, on a WebSocket that opens again whenever it is lost.

import { Problem } from "./api.js";
import { reporter } from "./connection.js";
import { token } from "./token.js";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 5000;
/** A network can drop a socket unnoticed, so this often we send a message that gets an answer. */
const HEARTBEAT_MS = 10_000;

/** `subscriptions` is called for each new socket, so that it can say where to resume. */
export function subscribe(signal, subscriptions, onMessage) {
  const report = reporter(signal);
  let pause = FIRST_PAUSE_MS;

  function connect() {
    if (signal.aborted) return;
    const socket = new WebSocket(new URL("v1/ws", location.href.replace(/^http/, "ws")));
    const send = (message) => socket.send(JSON.stringify(message));
    const greet = () => send({ type: "auth", token: token.get() });
    let hasSpoken = true;

    const heartbeat = setInterval(() => {
      if (!hasSpoken) return retry(lost());
      hasSpoken = false;
      if (socket.readyState === WebSocket.OPEN) greet();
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
      pause = Math.min(2 * pause, LONGEST_PAUSE_MS);
    }

    signal.addEventListener("abort", close);
    socket.onclose = () => retry(lost());
    socket.onopen = () => {
      greet();
      for (const wish of subscriptions()) send({ type: "subscribe", ...wish });
    };
    socket.onmessage = ({ data }) => {
      hasSpoken = true;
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
