// Buttons that change something, and what a person is asked before they do.

import { link } from "./address.js";
import { Silence, act } from "./daemon.js";
import { exact, h, redraw } from "./dom.js";
import { someNames, time } from "./parts.js";
import { UNFINISHED, stateOf } from "./status.js";
import { say, visitor } from "./words.js";

/** @type {Problem | null} */
let refusal = null;
/** The ids of the buttons whose action is under way. */
const busy = new Set();

export const refusalOfAction = () => refusal;

export function dismissRefusal() {
  refusal = null;
  redraw();
}

export const mayAct = () => visitor.role === "operator";

/**
 * Runs one action at a time for each `id`, so that a double click acts once, and shows why it failed if it does.
 * @param {string} id
 * @param {() => Promise<unknown>} action
 */
export async function perform(id, action) {
  if (busy.has(id)) return;
  busy.add(id);
  dismissRefusal();
  try {
    await action();
  } catch (error) {
    refusal = error instanceof Silence ? { message: say("no_answer"), hint: say("no_answer_hint") } : error;
  }
  busy.delete(id);
  redraw();
}

/**
 * @param {string} key Of its label.
 * @param {"plain" | "primary" | "danger"} style
 * @param {() => Promise<unknown>} action
 * @param {string} [subject] What it acts on, where a page has several such buttons.
 */
export function button(key, style, action, subject) {
  const id = subject ? `${key}-${encodeURIComponent(subject)}` : key;
  const label = subject && `${say(key)}: ${subject}`;
  const attributes = { id, type: "button", onclick: () => perform(id, action), "aria-disabled": busy.has(id), "aria-label": label };
  return h(`button.${style}`, attributes, say(key));
}

/**
 * @param {string} question
 * @param {(string | undefined)[]} details What it is about.
 */
export const isConfirmed = (question, ...details) => confirm([question, ...details.filter(Boolean).map(exact)].join("\n\n"));

/** @param {Data} started A job or a batch. */
export function open(started) {
  location.hash = link(started.id ? `jobs/${started.id}` : `batches/${started.batch_id}`);
}

/**
 * A dry run tells which servers the retry would be for.
 * @param {Data} found
 */
async function retry(found) {
  const id = found.id ?? found.batch_id;
  const plan = await act("task_retry", { id, dry_run: true });
  const mayHaveRun = found.status === "crashed" || found.counts?.crashed;
  const question = say(mayHaveRun ? "retry_crashed_question" : "retry_question");
  const steps = plan.steps?.map((step) => step.name).join(", ");
  if (isConfirmed(question, found.runbook ?? steps ?? plan.cmd ?? found.paths, someNames(plan.aliases))) {
    open(await act("task_retry", { id, wait: 0 }));
  }
}

/** @param {Data} found */
function mayRetry({ id, batch_id: batch, run_id: run, name, status, type, retried_as: retriedAs }) {
  const needsItsBatch = run || type === "runbook" || (id && batch && (name || status === "skipped"));
  return !UNFINISHED.includes(status) && status !== "completed" && type !== "approval" && !needsItsBatch && !retriedAs;
}

/** @param {Data} found A job or a batch. */
export function actions(found) {
  if (!mayAct()) return null;
  const id = found.id ?? found.batch_id;
  const isUnfinished = UNFINISHED.includes(found.status);
  const cancelButton = (/** @type {string} */ key, more = {}) =>
    button(key, "danger", async () => {
      if (!isConfirmed(say(`${key}_question`), found.runbook ?? found.cmd ?? found.paths, found.alias)) return;
      const answer = await act("task_cancel", { id, wait: 0, ...more });
      // Undoing a run that has ended is a run of its own.
      if (!isUnfinished) open(answer);
    });
  return h("div.actions", {},
    isUnfinished && !found.cancel_requested && cancelButton("cancel"),
    isUnfinished && found.runbook && cancelButton("cancel_and_undo", { undo: true }),
    found.cancel_requested && stateOf(found) === "out_of_reach" && cancelButton("abandon", { abandon: true }),
    found.can_undo && cancelButton("undo_rest", { undo: true }),
    mayRetry(found) && button("retry", "plain", () => retry(found)));
}

/**
 * The seal makes the decision hold only for the request that is shown. Who may not decide gets none.
 * @param {string} id
 * @param {Data | undefined} asked
 */
export function approval(id, asked) {
  if (!asked?.request) return null;
  const decide = (/** @type {boolean} */ approve) => () => {
    const reason = /** @type {HTMLInputElement} */ (document.getElementById("reason")).value;
    return act("operator/decide", { id, approve, reason, seal: asked.seal });
  };
  return h("section.approval", { key: asked.seal },
    h("h2", {}, say(asked.seal ? "approval" : "approval_by_another")),
    h("p", {}, asked.reason),
    h("pre", {}, exact(asked.request)),
    asked.seal && h("div.actions", {},
      button("approve", "primary", decide(true)),
      button("deny", "danger", decide(false)),
      h("input", { id: "reason", placeholder: say("deny_reason"), "aria-label": say("deny_reason") })),
    h("small", {}, say("expires"), " ", time(asked.expires_at)));
}
