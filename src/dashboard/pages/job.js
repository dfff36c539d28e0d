// One job.

import { actions, approval } from "./actions.js";
import { link, pathOf } from "./address.js";
import { read } from "./daemon.js";
import { h } from "./dom.js";
import { output } from "./output.js";
import { clockTime, commandStart, facts, idLink, lasted, problem, section, shortened, table, time, warnings } from "./parts.js";
import { request } from "./request.js";
import { badge, progress, stateOf } from "./status.js";
import { number, say, size } from "./words.js";

/**
 * What a job and a batch both have.
 * @param {Data} found
 */
export const origin = (found) => ({
  retry_of: idLink(found.retry_of),
  retried_as: idLink(found.retried_as),
  who: found.who,
  schedule: found.schedule && h("a", { href: link(pathOf("schedules", found.schedule)) }, found.schedule),
  created: clockTime(found.created_at),
});

/** @param {string} id Of the call. */
export const auditLink = (id) => h("a", { href: link("audit", { id }) }, say("its_records"));

/** @param {Data} job */
function state(job) {
  if (job.error) return problem(job.error);
  // A plain sentence would only repeat the status, and grow stale.
  const isPlain = job.status === "awaiting_approval" || (stateOf(job) === "running" && job.progress);
  return !isPlain && h(stateOf(job) === "out_of_reach" ? "p.warning" : "p", { id: "state" }, job.message);
}

/** @param {Data} job */
function decision({ id, batch_id: batch, approval: asked }) {
  if (!batch || !asked?.request) return approval(id, asked);
  return h("p.warning", {}, h("a", { href: link(`batches/${batch}`) }, say("approve_batch")));
}

/** @param {Data} job */
function jobFacts(job) {
  return facts({
    server: job.alias !== "-" && h("a", { href: link("jobs", { alias: job.alias }) }, job.alias),
    batch: idLink(job.batch_id ?? job.run_id, "batches"),
    node: job.node,
    ...origin(job),
    duration: lasted(job),
    exit_code: job.exit_code ?? job.signal,
    files_copied: number(job.files_copied),
    files_deleted: job.files_deleted > 0 && number(job.files_deleted),
    bytes_copied: job.bytes_copied > 0 && size(job.bytes_copied),
    approved_by: job.approval?.approved_by,
    prompt: job.prompt,
    audit: auditLink(job.batch_id ?? job.run_id ?? job.id),
  });
}

/** @param {Data} job */
function sequenceSteps({ results, results_omitted: omitted }) {
  const columns = {
    step: (step) => step.step,
    status: (step) => badge(step.status),
    work: (step) => commandStart(step.command),
    exit_code: (step) => step.exit_code ?? step.signal,
  };
  return section("steps", table(results, (step) => step.step, columns), omitted && h("p", {}, say("steps_omitted", { count: omitted })));
}

/** @param {Data[]} steps */
function runbookSteps(steps) {
  return section("steps", table(steps, (step) => step.name, {
    step: (step) => step.name,
    status: (step) => [badge(step.status), " ", idLink(step.id)],
    undo: (step) => step.undo && [badge(step.undo), " ", idLink(step.undo_id)],
  }));
}

/** @param {Data} job */
function attempts({ id, attempts: list, stdout }) {
  return section("attempts", table(list, ({ attempt }) => attempt, {
    attempt: ({ attempt }) => (stdout === undefined ? attempt : h("a", { href: link(`jobs/${id}`, { attempt }) }, attempt)),
    started: (attempt) => time(attempt.started_at),
    ended: (attempt) => time(attempt.completed_at),
    cause: (attempt) => attempt.error?.message,
  }));
}

/** @type {Page} */
export async function job(id, query) {
  const found = await read("task_status", { id });
  if (found.id !== id) {
    location.replace(link(found.id ? `jobs/${found.id}` : `batches/${found.batch_id}`, query));
    return [];
  }
  // A request for approval shows all of it already.
  const work = !(found.approval?.request && !found.batch_id) && (await request(found));
  const written = found.stdout !== undefined && (await output(found, query));
  const failedFiles = { path: (file) => file.path, cause: (file) => file.error.message };
  return [
    h("div.spread", {},
      h("h1", {}, found.name ?? say("job"), " ", h("code", {}, shortened(id)), " ", badge(stateOf(found))),
      actions(found)),
    state(found),
    warnings(found),
    decision(found),
    work,
    progress(found),
    jobFacts(found),
    found.files?.length > 0 && section("picked_up", h("pre.output", { tabindex: 0 }, found.files.join("\n"))),
    found.failed_files?.length > 0 && section("failed_files", table(found.failed_files, (file) => file.path, failedFiles)),
    found.results && sequenceSteps(found),
    found.steps && runbookSteps(found.steps),
    found.diff && section("diff", h("pre.output", { tabindex: 0 }, found.diff)),
    written,
    found.attempts?.length > 1 && attempts(found),
  ];
}
