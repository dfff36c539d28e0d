// How jobs and batches stand, in words, signs and colours.

import { link } from "./address.js";
import { h } from "./dom.js";
import { duration, knows, percent, say, size } from "./words.js";

/** @type {Status[]} */
export const UNFINISHED = ["pending", "awaiting_approval", "running"];
/** @type {Status[]} */
export const TROUBLE_FIRST = ["failed", "crashed", "awaiting_approval", "running", "pending", "cancelled", "skipped", "completed"];
/** So that colour is not the only sign. */
export const SIGNS = {
  completed: "✓",
  failed: "✕",
  crashed: "!",
  running: "▸",
  awaiting_approval: "?",
  pending: "·",
  cancelled: "–",
  skipped: "–",
  out_of_reach: "!",
  stopping: "■",
};

/**
 * Its status, or what tells more while it has not ended.
 * @param {Data} item
 * @returns {keyof SIGNS}
 */
export function stateOf({ status, out_of_reach_since: since, is_out_of_reach: isOutOfReach, cancel_requested: isCancelled }) {
  if (!UNFINISHED.includes(status)) return status;
  if (since || isOutOfReach) return "out_of_reach";
  return isCancelled ? "stopping" : status;
}

/**
 * @param {string} key
 * @param {Subject} subject
 */
const agreeing = (key, subject) => (knows(`${subject}-${key}`) || knows(`${subject}-${key}-other`) ? `${subject}-${key}` : key);

/**
 * @param {string} state
 * @param {Subject} subject
 */
export const stateName = (state, subject = "job") => say(agreeing(`status-${state}`, subject));

/**
 * @param {string} state
 * @param {Subject} subject
 */
export const badge = (state, subject = "job") => h(`span.badge.${state}`, {}, stateName(state, subject));

/**
 * As in "1 of 12 failed". Failures are counted if there are any, and otherwise successes.
 * @param {Partial<Record<Status, number>>} counts
 */
export function share(counts) {
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const status = ["failed", "crashed"].find((trouble) => counts[trouble]) ?? "completed";
  return say(`share-${status}`, { count: counts[status] ?? 0, total });
}

/**
 * @param {Partial<Record<Status, number>>} counts
 * @param {Subject} subject
 * @param {string} [batch] Each count leads to those jobs of this batch.
 */
export function countsByStatus(counts, subject, batch) {
  const key = (/** @type {Status} */ status) => {
    const text = say(agreeing(`count-${status}`, subject), { count: counts[status] });
    return h(`${batch ? "a" : "span"}.key.${status}`, { href: batch && link("jobs", { batch_id: batch, status }) }, text);
  };
  return h("div.keys", {}, TROUBLE_FIRST.filter((status) => counts[status]).map(key));
}

/**
 * A transfer that is out of reach or stopping has no rate, and no time left.
 * @param {Data} job
 */
export function progress(job) {
  if (!job.progress) return null;
  const { bytes, total_bytes: total, bytes_per_second: rate, eta_seconds: left } = job.progress;
  const figures = [percent(bytes / (total || 1)), `${size(bytes)} / ${size(total)}`];
  if (stateOf(job) === "running") {
    figures.push(say("rate", { size: size(rate) }));
    if (left) figures.push(say("time_left", { time: duration(left * 1000) }));
  }
  const bar = h("progress", { value: bytes, max: total || 1, "aria-label": say("progress") });
  return h("div.progress", {}, bar, h("small", {}, figures.join(" · ")));
}

/**
 * Why a job is as it is, unless its status says all.
 * @param {Data} job
 * @returns {string | undefined}
 */
export function explanation(job) {
  const state = stateOf(job);
  if (job.error) return job.error.message;
  if (state === "running") return job.prompt ?? job.reminder;
  return state !== "completed" || job.type === "transfer" ? job.message : undefined;
}
