// The stream on which the daemon tells of each change, and bringing it back when it is lost.

import { Refusal, dropReads, stream } from "./daemon.js";
import { redraw } from "./dom.js";

/** The daemon sends a heartbeat every two seconds. */
const LONGEST_SILENCE = 7000;
const FIRST_PAUSE = 500;
const LONGEST_PAUSE = 4000;

/** @type {{state: "live" | "reconnecting" | "signed_out", lastHeard: number}} */
export const connection = { state: "live", lastHeard: Date.now() };

let current = new AbortController();
let nextTry = 0;
let pause = FIRST_PAUSE;
/** The job whose output counts as a change too. */
let watchedJob = "";

/**
 * Also for a read that got no answer, since the stream may be the last to notice.
 * @param {unknown} [cause]
 */
export function lose(cause) {
  const isSignedOut = cause instanceof Refusal && cause.code === "unauthorized";
  connection.state = isSignedOut ? "signed_out" : "reconnecting";
  current.abort();
  clearTimeout(nextTry);
  if (!isSignedOut) nextTry = setTimeout(connect, pause);
  pause = Math.min(2 * pause, LONGEST_PAUSE);
  dropReads();
  redraw();
}

/** A hidden tab gives its stream up, since a browser allows one site only a few. */
export async function connect() {
  current.abort();
  clearTimeout(nextTry);
  if (document.hidden) return;
  current = new AbortController();
  const { signal } = current;
  const end = (/** @type {unknown} */ cause) => signal.aborted || lose(cause);
  let watchdog = setTimeout(end, LONGEST_SILENCE);
  try {
    for await (const signs of stream(`changes${watchedJob && `?job=${watchedJob}`}`, { signal })) {
      clearTimeout(watchdog);
      watchdog = setTimeout(end, LONGEST_SILENCE);
      Object.assign(connection, { state: "live", lastHeard: Date.now() });
      pause = FIRST_PAUSE;
      if (signs.includes("\n")) redraw();
    }
    end();
  } catch (cause) {
    end(cause);
  }
}

/** @param {string} job Empty for none. */
export function watchJob(job) {
  if (job === watchedJob) return;
  watchedJob = job;
  connect();
}
